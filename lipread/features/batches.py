"""Padded batches of sequences, as features and recognisers take them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, compress
from typing import IO, Any, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from seqbatch import Reiterable, frame_mask, interpolate

BATCH_NUMBERS = 1 << 22  # about how many features a batch holds
_KEPT, _KEPT_ON_GPU = 1 << 25, 1 << 30  # bytes
_TENSORS = "x", "times", "lengths", "views"


class _Sequences(Protocol):
    @property
    def x(self) -> Tensor: ...


Batch = TypeVar("Batch", bound=_Sequences)
Result = TypeVar("Result")


@dataclass(frozen=True)
class ClipBatch:
    """Sequences from some clips. A clip gives one or more views: itself, then augmented copies."""

    x: Tensor  # (batch, frames, features); the padding is finite but meaningless
    times: Tensor  # (batch, frames): seconds from the first frame
    lengths: Tensor  # (batch,)
    views: Tensor  # (batch,): 0 for the clip itself. A clip's views are adjacent, from 0 up
    labels: Sequence[str] = ()
    sound: "ClipBatch | None" = None  # beside pictures, on their clock: a row for each clip
    speakers: Sequence[str] = ()
    pictures: Tensor | None = None  # (clips, frames, height, width) bytes, for a learned encoder

    @cached_property
    def _memo(self) -> dict[str, Any]:
        return {}

    def once(self, name: str, compute: Callable[[], Result]) -> Result:
        """Something that depends on this batch alone, kept for the other folds that share it."""
        if name not in self._memo:
            result = compute()
            if self.x.is_cuda:  # a fold on another stream may read it
                torch.cuda.current_stream(self.x.device).synchronize()
            self._memo[name] = result
        return self._memo[name]

    @classmethod
    def of_views(cls, views: Sequence[tuple[Tensor, Tensor]]) -> "ClipBatch":
        """From the features and the times of each view of one clip."""
        stack = torch.nn.utils.rnn.pad_sequence
        x = stack([x for x, _ in views], batch_first=True)
        times = stack([times - times[0] for _, times in views], batch_first=True)
        return cls(x, times, torch.tensor([len(x) for x, _ in views]), torch.arange(len(views)))

    @property
    def mask(self) -> Tensor:
        return frame_mask(self.lengths, self.x.shape[1])

    @property
    def durations(self) -> Tensor:
        """The time of each sequence's last frame, `(batch, 1)`."""
        return self.times.gather(1, self.lengths[:, None] - 1)

    @property
    def shares(self) -> Tensor:
        """The times as a share of each sequence, from 0 to 1."""
        return self.times / self.durations.clamp(min=1e-9)

    @property
    def clips(self) -> Tensor:
        """Which of the batch's clips each sequence is a view of, `(batch,)`."""
        return (self.views == 0).cumsum(0) - 1

    def by_clip(self, values: Tensor) -> Tensor:
        """The sum of `(batch, ...)` values over each clip's views."""
        clips = self.clips
        sums = values.new_zeros(int(clips[-1]) + 1, *values.shape[1:])
        if values.is_cuda:  # where `index_add_` would add in another order each time
            return sums.index_put_((clips,), values, accumulate=True)
        return sums.index_add_(0, clips, values)

    def frames(self) -> Tensor:
        """All those that are not padding, `(frames, features)`."""
        return self.x.flatten(0, 1).index_select(0, self.mask.flatten().nonzero()[:, 0])

    def progress(self, motion: float) -> Tensor:
        """From 0 to 1 in float64: `shares`, blended with the share of the distance travelled."""
        moves = torch.nn.functional.pad(self.x.diff(dim=1).norm(dim=-1), (1, 0)) * self.mask
        distance = moves.double().cumsum(1)
        return self.shares.double().lerp(distance / distance[:, -1:].clamp(min=1e-9), motion)

    def targets(self, words: Sequence[str]) -> Tensor:
        """Each label's place among `words`."""
        places = {word: place for place, word in enumerate(words)}
        return torch.tensor([places[label] for label in self.labels], device=self.x.device)

    def rows(self, chosen: Tensor) -> "ClipBatch":
        """The sequences at which a `(batch,)` mask is true."""
        labels, speakers = (
            list(compress(t, chosen.tolist())) for t in (self.labels, self.speakers)
        )
        rows = chosen.nonzero()[:, 0]
        x, times, lengths, views = (getattr(self, name).index_select(0, rows) for name in _TENSORS)
        pictures = None if self.pictures is None else self.pictures[chosen[self.views == 0]]
        return ClipBatch(x, times, lengths, views, labels, speakers=speakers, pictures=pictures)

    def originals(self) -> "ClipBatch":
        """The clips themselves, without their augmented copies."""
        return self.rows(self.views == 0)

    def at(self, times: Tensor) -> Tensor:
        """The features at `(batch, any)` times: linear between frames, and held beyond them."""
        return interpolate(self.x, self.times, times, self.lengths)

    def stepped(self, steps: int, motion: float) -> Tensor:
        """The features at even steps of `progress`, `(batch, steps, features)`."""
        progress = self.progress(motion)
        even = torch.linspace(0, 1, steps).to(progress).expand(len(progress), -1)
        return interpolate(self.x, progress, even, self.lengths)

    def resampled(self, rate: float) -> "ClipBatch":
        """With evenly spaced frames, `rate` a second."""
        lengths = (self.durations[:, 0] * rate).round().long() + 1
        frames = torch.arange(int(lengths.max()), device=lengths.device)
        times = (frames / rate).repeat(len(lengths), 1)
        return replace(self, x=self.at(times), times=times, lengths=lengths)

    def tensors(self) -> dict[str, Tensor]:
        heard = self.sound.tensors() if self.sound else {}
        own = {name: getattr(self, name) for name in _TENSORS}
        own |= {} if self.pictures is None else {"pictures": self.pictures}
        return own | {f"sound.{name}": tensor for name, tensor in heard.items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor], prefix: str = "") -> "ClipBatch":
        x, times, lengths, views = (tensors[prefix + name] for name in _TENSORS)
        sound = cls.from_tensors(tensors, "sound.") if f"{prefix}sound.x" in tensors else None
        return cls(x, times, lengths, views, sound=sound, pictures=tensors.get(f"{prefix}pictures"))

    def to(self, device: torch.device) -> "ClipBatch":
        x, times, lengths, views = (getattr(self, name).to(device) for name in _TENSORS)
        sound = self.sound and self.sound.to(device)
        pictures = None if self.pictures is None else self.pictures.to(device)
        return ClipBatch(x, times, lengths, views, self.labels, sound, self.speakers, pictures)


def with_deltas(x: Tensor) -> Tensor:
    """`(..., frames, features)` with x[t + 2] − x[t − 2] beside it, for 100 frames a second."""
    frames = torch.arange(x.shape[-2], device=x.device)
    later, earlier = (frames + 2).clamp(max=len(frames) - 1), (frames - 2).clamp(min=0)
    return torch.cat([x, x[..., later, :] - x[..., earlier, :]], -1)


def merged(batches: Iterable[ClipBatch], numbers: int = BATCH_NUMBERS) -> Iterator[ClipBatch]:
    """Join neighbouring batches, up to about `numbers` padded features each."""
    group: list[ClipBatch] = []
    rows = frames = 0
    for batch in batches:
        rows, frames = rows + len(batch.x), max(frames, batch.x.shape[1])
        if group and rows * frames * batch.x.shape[2] > numbers:
            yield _joined(group)
            group, (rows, frames, _) = [], batch.x.shape
        group.append(batch)
    if group:
        yield _joined(group)


def _joined(batches: list[ClipBatch]) -> ClipBatch:
    rows, frames = [len(batch.x) for batch in batches], max(batch.x.shape[1] for batch in batches)

    def padded(parts: list[Tensor]) -> Tensor:
        whole = parts[0].new_empty(sum(rows), frames, *parts[0].shape[2:])
        for start, part in zip(accumulate(rows, initial=0), parts, strict=False):
            whole[start : start + len(part), : part.shape[1]] = part
            whole[start : start + len(part), part.shape[1] :] = 0
        return whole

    pictures = [batch.pictures for batch in batches if batch.pictures is not None]
    return ClipBatch(
        padded([batch.x for batch in batches]),
        padded([batch.times for batch in batches]),
        torch.cat([batch.lengths for batch in batches]),
        torch.cat([batch.views for batch in batches]),
        [label for batch in batches for label in batch.labels],
        batches[0].sound and _joined([batch.sound for batch in batches if batch.sound]),
        [speaker for batch in batches for speaker in batch.speakers],
        torch.cat(pictures) if pictures else None,
    )


def kept(batches: Iterable[Batch]) -> Iterable[Batch]:
    """Batches that are made anew in each pass: as a list instead, if they take little memory."""
    held, size = [], 0
    for batch in batches:
        size += batch.x.nbytes
        if size > (_KEPT_ON_GPU if batch.x.is_cuda else _KEPT):
            return batches
        held.append(batch)
    return held


def spooled(batches: Iterable[ClipBatch], file: IO[bytes]) -> Reiterable[ClipBatch]:
    """Batches that are costly to make, made once and kept in a file."""
    index = []
    for batch in batches:
        tensors = replace(batch, sound=None).tensors()
        index.append((file.tell(), [*tensors], batch.labels, batch.speakers, batch.x.device))
        for tensor in tensors.values():
            np.save(file, tensor.numpy(force=True))

    def read() -> Iterator[ClipBatch]:
        for offset, names, labels, speakers, device in index:
            file.seek(offset)
            batch = ClipBatch.from_tensors({n: torch.from_numpy(np.load(file)) for n in names})
            yield replace(batch, labels=labels, speakers=speakers).to(device)

    return Reiterable(read)
