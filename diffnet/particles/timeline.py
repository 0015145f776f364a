"""Sequences with gaps: missing values, and extra steps between distant frames."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from diffnet.process import Process
from diffnet.steps import Sequences
from seqbatch import frame_mask
from seqbatch.checks import check_optional_tensors

MAX_STEPS = 10_000_000


class Timeline(NamedTuple):
    """Every point in time at which the state is drawn. Leading dimensions are `(..., batch)`."""

    x: Tensor  # (..., points, observed), zero where it is not known
    known: Tensor  # (..., points, observed)
    intervals: Tensor  # (..., points − 1, 1)
    lengths: Tensor  # (...,), in points
    frames: Tensor  # (..., frames): the point of each of the caller's frames

    def live(self) -> Tensor:
        """`(..., points − 1)`: which steps are not padding."""
        return frame_mask(self.lengths, self.x.shape[-2])[..., 1:]

    def at_frames(self, values: Tensor) -> Tensor:
        """`(..., points, any)` as `(..., frames, any)`, with zeros in the padding."""
        index = self.frames.expand(*values.shape[:-2], -1)[..., None]
        return values.take_along_dim(index, -2).where(index < self.lengths[..., None, None], 0)

    def targets(self, beyond_frames: bool) -> tuple[Tensor, Tensor]:
        """For each point and node, its next known value and the time until then, or infinity.

        Unless `beyond_frames`, a point sees no further than the next of the caller's frames.
        """
        points = self.x.shape[-2]
        index = torch.arange(points, device=self.x.device).expand(*self.lengths.shape, -1)
        following = index[..., None].where(self.known, points).flip(-2).cummin(-2).values.flip(-2)
        found = following < points
        if not beyond_frames:
            frame = torch.searchsorted(self.frames, index.contiguous())
            limit = self.frames.gather(-1, frame.clamp(max=self.frames.shape[-1] - 1))
            found &= following <= limit[..., None]
        following = following.clamp(max=points - 1)
        clock = pad(self.intervals.double().cumsum(-2), (0, 0, 1, 0)).expand_as(following)
        waits = (clock.gather(-2, following) - clock).to(self.x).where(found, torch.inf)
        return self.x.gather(-2, following), waits


def checked(
    model: Process, x: Tensor, lengths: Tensor | None, times: Tensor | None, missing: Tensor | None
) -> Sequences:
    """`Process.sequences`, with zeros where values are `missing`."""
    check_optional_tensors(x=x, missing=missing)
    if missing is not None:
        sizes = zip(missing.shape[::-1], x.shape[::-1], strict=False)
        if missing.ndim > x.ndim or any(own not in (1, size) for own, size in sizes):
            raise ValueError(
                f"missing of shape {tuple(missing.shape)} does not broadcast to x; "
                "to mark whole frames, give it a last dimension of 1"
            )
        x = x.masked_fill(missing.to(x.device), 0)
    return model.sequences(x, lengths, times)


def steps_for(intervals: Tensor, max_step: float | None) -> Tensor:
    """How many equal steps each interval takes. Rounding does not add one."""
    if max_step is None:
        return torch.ones_like(intervals, dtype=torch.int64)
    counts = (intervals.double() / max_step - 1e-4).ceil().clamp(min=1)
    if counts.numel() and counts.sum(-1).max() > MAX_STEPS:
        raise ValueError(f"max_step={max_step} makes more than {MAX_STEPS:,} steps of a sequence")
    return counts.long()


def timeline_of(data: Sequences, missing: Tensor | None, max_step: float | None) -> Timeline:
    x, intervals = torch.broadcast_tensors(data.x, pad(data.intervals, (0, 0, 0, 1), value=1.0))
    *shape, frames, observed = x.shape
    lengths = torch.full(shape, frames, device=x.device) if data.lengths is None else data.lengths
    present = frame_mask(lengths.expand(shape), frames)
    known = present[..., None].expand_as(x)
    known = known if missing is None else known & ~missing.to(x.device)

    intervals = intervals[..., 0]
    counts = steps_for(intervals[..., :-1].where(present[..., 1:], 0), max_step)
    places = pad(counts.cumsum(-1), (1, 0))
    points = frames if max_step is None or not places.numel() else int(places.max()) + 1
    starts = torch.arange(points - 1, device=x.device).expand(*shape, -1).contiguous()
    within = starts if max_step is None else torch.searchsorted(places, starts, right=True) - 1
    index = places[..., None].expand_as(x)
    return Timeline(
        x.new_zeros(*shape, points, observed).scatter(-2, index, x),
        known.new_zeros(*shape, points, observed).scatter(-2, index, known),
        (intervals / pad(counts, (0, 1), value=1)).gather(-1, within)[..., None],
        ((places + 1) * present).amax(-1),
        places,
    )


def extended(
    data: Sequences, missing: Tensor | None, ahead: int, interval: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The x, lengths, times and missing of sequences that go on for `ahead` missing frames."""
    *_, batch, frames, _ = data.x.shape
    whole = torch.full((batch,), frames, device=data.x.device)
    lengths, room = whole if data.lengths is None else data.lengths, (0, 0, 0, ahead)
    past = frame_mask(lengths, frames + ahead)[..., None]
    gaps = pad(data.intervals.double(), room).where(past[..., 1:, :], interval)
    unseen = ~past if missing is None else ~past | pad(missing.to(past).expand_as(data.x), room)
    return (
        pad(data.x, room),
        lengths + ahead * (lengths > 0),
        pad(gaps[..., 0].cumsum(-1), (1, 0)),
        unseen,
    )
