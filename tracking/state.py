"""Keep hold of one mouth from frame to frame, and find it again when it is lost."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tracking.contours import POINTS, corners_of, width_of
from tracking.model import LipModel
from tracking.search import find_mouths, plausible
from tracking.views import blank

SURE = 0.5
_FIRM = 0.85  # to leave a known mouth's place for another, and to need no search
_GOOD = 0.9  # of a block's best confidence; frames below it get another try
_GONE = 1.0  # seconds
_MEMORY = 5.0  # seconds for which it is taken as known who is in the picture
_LARGER = 1.3  # times as wide: a newcomer's mouth is followed instead


class Backoff:
    """Allows an attempt at once, and then at intervals that triple from `first` to `longest`."""

    def __init__(self, first: float, longest: float) -> None:
        self.longest = longest
        self.restart(first)

    def restart(self, first: float) -> None:
        self.next, self.interval = -math.inf, first

    def allows(self, time: float) -> bool:
        if time < self.next:
            return False
        self.next, self.interval = time + self.interval, min(3 * self.interval, self.longest)
        return True


class TrackerState:
    """Follows a mouth through consecutive blocks of frames, of any length.

    All of a block's frames start from where the mouth was last seen, so they make one batch. Frames
    that fail start again from the nearest that succeeded, and only then is a frame searched.
    While the mouth is away, searches come to be `quick` seconds apart, and full ones `thorough`.
    """

    def __init__(self, model: LipModel, quick: float = 0.4, thorough: float = 1.0) -> None:
        self.model = model
        self.faces = 0  # the most that were seen at once
        # Places are shares of the frame's sides, so that they outlast a change of resolution.
        self.last_seen: Tensor | None = None
        self.bystanders = torch.empty(0, 2)  # the centres of the other mouths
        self.seen_at = self.counted_at = -math.inf
        self.searches, self.thorough = Backoff(0.1, quick), Backoff(0.2, thorough)

    @torch.inference_mode()
    def follow(self, times: Sequence[float], images: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
        """The lips, (frames, 80, 2), and the confidence in them."""
        block = _Block(self.model, images)
        if times[0] - self.counted_at > _MEMORY > times[0] - self.seen_at:
            self._look_for_newcomers(times[0], images[0])
        if self.last_seen is not None and self._may_be_at(self.last_seen, times[0], images[-1]):
            block.spread_from(self.last_seen)
        for frame in (block.confidence < _FIRM).nonzero()[:, 0].tolist():
            time, image = times[frame], images[frame]
            if block.confidence[frame] < _FIRM and self._may_search(time, image):
                for place in self._search(time, image)[:1]:
                    self.last_seen, self.seen_at = place, time
                    block.spread_from(place)
        if block.sure.any():
            self.last_seen, self.seen_at = block.places[block.good][-1], times[-1]
        if block.confidence[-1] >= _FIRM:
            self.searches.restart(0.1)
            self.thorough.restart(self.thorough.longest / 4)
        return block.lips, block.confidence

    def _may_be_at(self, place: Tensor, time: float, image: np.ndarray) -> bool:
        """Once a mouth has gone, one frame of a block is enough to see whether it is back."""
        if time - self.seen_at < _GONE:
            return True
        return bool(self.model.settle([image], place[None] * _size(image))[1] >= SURE)

    def _may_search(self, time: float, image: np.ndarray) -> bool:
        return time >= self.searches.next and not blank(image) and self.searches.allows(time)

    def _search(self, time: float, image: np.ndarray) -> Tensor:
        """The mouths that are not known to be somebody else's, the largest first."""
        known = time - self.seen_at < _MEMORY
        mouths = self._mouths(time, image, _FIRM if known else 0.7, self.thorough.allows(time))
        if known and len(mouths) <= len(self.bystanders):  # somebody is missing
            return mouths[self._is_followed(mouths)]
        self.bystanders = mouths[1:].mean(1)
        return mouths

    def _look_for_newcomers(self, time: float, image: np.ndarray) -> None:
        assert self.last_seen is not None
        mouths, size = self._mouths(time, image, _FIRM, thorough=False), _size(image)
        if len(mouths) and width_of(mouths[0] * size) > _LARGER * width_of(self.last_seen * size):
            self.last_seen = mouths[0]
        distances = ((mouths - self.last_seen) * size).mean(1).norm(dim=-1)
        self.bystanders = mouths[distances > width_of(self.last_seen * size)].mean(1)

    def _mouths(self, time: float, image: np.ndarray, least: float, thorough: bool) -> Tensor:
        mouths = find_mouths(self.model, image, least, thorough)
        self.faces, self.counted_at = max(self.faces, len(mouths)), time
        return mouths / _size(image)

    def _is_followed(self, mouths: Tensor) -> Tensor:
        assert self.last_seen is not None
        known = torch.cat([self.last_seen.mean(0, keepdim=True), self.bystanders])
        return torch.cdist(mouths.mean(1), known).argmin(1) == 0


def _size(image: np.ndarray) -> Tensor:
    return torch.tensor(image.shape[1::-1])


class _Block:
    """The best answer so far for each of a few frames."""

    def __init__(self, model: LipModel, images: Sequence[np.ndarray]) -> None:
        self.model, self.images = model, images
        self.sizes = torch.tensor([image.shape[1::-1] for image in images])
        self.lips = torch.zeros(len(images), 2 * POINTS, 2)
        self.confidence = torch.zeros(len(images))

    @property
    def sure(self) -> Tensor:
        return self.confidence >= SURE

    @property
    def good(self) -> Tensor:
        return self.sure & (self.confidence >= _GOOD * self.confidence.max())

    @property
    def places(self) -> Tensor:
        return corners_of(self.lips[:, :POINTS]) / self.sizes[:, None]

    def spread_from(self, place: Tensor) -> None:
        """Try frames from `place`, then doubtful ones from their neighbours while any gain."""
        starts, doubtful = place.expand(len(self.images), 2, 2), self.confidence < _FIRM
        for _ in self.images:
            self.attempt(doubtful.nonzero()[:, 0], (starts * self.sizes[:, None])[doubtful])
            good = self.good
            if good.all() or not good[doubtful].any():
                break
            doubtful, known = ~good, good.nonzero()[:, 0]
            nearest = (torch.arange(len(self.images))[:, None] - known).abs().argmin(1)
            starts = self.places[known[nearest]]

    def attempt(self, frames: Tensor, starts: Tensor) -> None:
        images = [self.images[frame] for frame in frames.tolist()]
        lips, confidence = self.model.settle(images, starts)
        found = corners_of(lips[:, :POINTS])
        stayed = (found - starts).mean(1).norm(dim=-1) < width_of(starts) / 3
        likely = plausible(found, starts, self.sizes[frames]) & (stayed | (confidence >= _FIRM))
        better = likely & (confidence > self.confidence[frames])
        self.lips[frames[better]] = lips[better]
        self.confidence[frames[better]] = confidence[better]
