"""Segments of a mouth, parted where it rests."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from lipread.common.terminal import note
from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.lips.mouths import Mouth, Mouths, MouthStream
from lipread.media import Frame
from lipread.segments.base import Segment, Segmenter, Source, Span
from lipread.segments.movement import REACH, SIZE, cells, changes, movement
from lipread.segments.pauses import WORDS, Levels, Pauses, PauseSegmenter
from seqbatch import interpolate

_RECENT = 5.0  # seconds from which contrast, grain and the level of rest are measured


class _Picture(NamedTuple):
    image: np.ndarray  # at the features' size
    small: np.ndarray  # at the size in which movement is measured
    aspect: float
    seen: bool


class MouthSegmenter(PauseSegmenter):
    """Takes frames. `mouth` is the latest that it has found or missed."""

    warm_up = 2.0

    def __init__(self, stream: MouthStream, size: tuple[int, int], pauses: Pauses) -> None:
        super().__init__(pauses)
        self.stream, self.size = stream, size
        self.mouth: Mouth | None = None
        self.seen, self.pushed = False, -math.inf
        self.pictures: list[_Picture] = []
        self.changes = np.empty((0, 4), np.float32)

    def push(self, piece: Frame) -> list[Span]:
        if not self.pushed < piece.time < math.inf:
            raise InputError(f"a frame's time, {piece.time}, must be later than the last one's")
        self.pushed = piece.time
        mouths = self.stream.push(piece)
        # An answer is about to fall due, so no frame waits for the rest of its block.
        return self._keep(mouths + self.stream.finish() if self.ending else mouths)

    def finish(self) -> list[Span]:
        return self._keep(self.stream.finish()) + super().finish()

    def cut(self, start: float, end: float) -> Segment:
        """Frames in which the mouth is hidden are blended from those around them."""
        frames = self.frames(start, end)
        images, small, aspects, seen = zip(*self.pictures[frames], strict=True)
        times = torch.tensor(self.times[frames], dtype=torch.float64)
        x, known = _levels_of(images), torch.tensor(seen)
        if known.any() and not known.all():
            x = interpolate(x[known], times[known], times)
        looks = cells(_levels_of(small)).mean(0).flatten()
        signature = (looks - looks.mean()) / (looks.std() + 1 / 255)
        bounds = float(times[0]), float(times[-1])
        return Segment(x, (times - times[0]).float(), bounds, signature, torch.tensor(aspects))

    def levels(self, final: bool) -> Levels:
        self._measure(len(self.times) if final else bisect_right(self.times, self.now - REACH))
        count, undecided = len(self.changes), bisect_right(self.times, self.decided)
        first = min(undecided, bisect_left(self.times, self.now - _RECENT), max(count - 2, 0))
        times = np.array(self.times[first:count])
        seen = np.array([picture.seen for picture in self.pictures[first:count]])
        levels, rest = np.zeros(len(times)), 0.0
        if seen.any():
            levels[seen] = movement(self.changes[first:][seen], times[seen])
            if times[-1] - self.origin > self.warm_up - 2 * REACH:  # a short clip may hold no rest
                rest = min(float(np.quantile(levels[seen], 0.1)), 0.06)
        times, levels = times[undecided - first :], levels[undecided - first :]
        low = float(np.clip(0.12 * levels.max(initial=0), 0.06, 0.11))
        return Levels(times, levels, max(low, 2 * rest), max(0.1, 3 * rest))

    def forget(self, frames: int) -> None:
        del self.pictures[:frames]
        self.changes = self.changes[frames:]

    def _keep(self, mouths: list[Mouth]) -> list[Span]:
        for mouth in mouths:
            self.mouth, seen = mouth, mouth.confidence > 0
            self.seen |= seen
            small = _resized(mouth.image, SIZE)
            image = small if self.size == SIZE else _resized(mouth.image, self.size)
            aspect = math.log(mouth.image.shape[0] / mouth.image.shape[1])
            self.pictures.append(_Picture(image, small, aspect, seen))
        return self.extend([mouth.time for mouth in mouths])

    def _measure(self, count: int) -> None:
        """Bring `changes` up to this many frames. A mouth that comes or goes has not moved."""
        if (done := len(self.changes)) >= count:
            return
        first = max(bisect_left(self.times, self.times[done] - REACH) - 1, 0)
        _, small, _, seen = zip(*self.pictures[first:], strict=True)
        times, wanted = torch.tensor(self.times[first:], dtype=torch.float64), done - first
        rows = changes(_levels_of(small), times, slice(wanted, count - first))
        if not all(seen):
            around = times[wanted : count - first, None] + torch.tensor([-REACH, REACH])
            known = interpolate(torch.tensor(seen).float(), times, around.flatten())
            rows[:, 1] *= (known.view(-1, 2) == 1).all(1)
        self.changes = np.concatenate([self.changes, rows.numpy()])


class MouthSource(Source):
    """Grey pictures of the mouth, of one `size`: height, then width.

    With `optional`, a labelled clip in which no mouth is found counts as still lips.
    """

    kind = "pictures"

    def __init__(
        self,
        region: str = "auto",
        lip_model: str | None = None,
        size: tuple[int, int] = SIZE,
        pauses: Pauses = WORDS,
        optional: bool = False,
    ) -> None:
        self.mouths, self.size, self.pauses = Mouths(region, lip_model), size, pauses
        self.optional = optional

    @property
    def recipe(self) -> dict[str, Any]:
        return {"size": self.size, "pauses": self.pauses, "mouths": self.mouths.recipe}

    def segmenter(self, clip: Clip | None = None) -> MouthSegmenter:
        return MouthSegmenter(self.mouths.stream(), self.size, self.pauses)

    def read(self, clip: Clip) -> Iterable[Frame]:
        return clip.read_frames()

    def pictures(self, clip: Clip) -> Tensor:
        return self.take(clip)[0].x

    def feed(self, segmenter: Segmenter, clip: Clip) -> Iterator[list[Span]]:
        assert isinstance(segmenter, MouthSegmenter)
        try:
            yield from super().feed(segmenter, clip)
        except InputError as error:  # the stream does not know the file's name
            named = str(error).startswith((str(clip.path), str(clip.path.parent)))
            raise error if named else InputError(f"{clip.path}: {error}") from None
        if not segmenter.seen:
            if not (self.optional and clip.label):
                raise InputError(f"{clip.path}: no face or mouth was found")
            note(f"{clip.path}: no mouth was found, so its lips are taken to be still")
        if segmenter.stream.faces > 1:
            note(f"{clip.path}: found {segmenter.stream.faces} faces, and read the largest")


def _resized(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA)


def _levels_of(images: Iterable[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(list(images))) / 255
