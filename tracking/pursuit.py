"""Keep hold of one mouth from frame to frame, and find it again when it is lost."""

import numpy as np
import torch
from torch import Tensor

from tracking.contours import POINTS, corners_of, width_of
from tracking.model import LipModel
from tracking.search import find_mouths, plausible

SURE = 0.5
_CERTAIN = 0.85  # to leave a known mouth's place for another, which may be a lookalike
_GOOD = 0.9  # of a block's best confidence; frames below it get another try
_SEARCHES = 3  # of the whole frame, at most, in one block


class Pursuit:
    """Follows a mouth through consecutive blocks of frames.

    All of a block's frames start from where the mouth was last seen, so they make one batch. Frames
    that fail start again from the nearest that succeeded, and only then is a frame searched.
    """

    def __init__(self, model: LipModel) -> None:
        self.model = model
        self.last_seen: Tensor | None = None
        self.bystanders = torch.empty(0, 2)  # the centres of the other mouths
        self.faces = 0
        self.searches = _SEARCHES

    def follow(self, images: list[np.ndarray]) -> tuple[Tensor, Tensor]:
        """The lips, (frames, 80, 2), and the confidence in them."""
        block = _Block(self.model, images)
        if self.last_seen is not None:
            block.spread_from(self.last_seen)
        unsearched = torch.ones(len(images), dtype=torch.bool)
        for _ in range(self.searches):
            lost = (unsearched & ~block.sure).nonzero()[:, 0]
            if not len(lost):
                break
            middle = int(lost[len(lost) // 2])
            unsearched[max(middle - 2, 0) : middle + 3] = False  # its neighbours look the same
            if (corners := self.search(images[middle])) is not None:
                block.spread_from(corners)
        self.searches = _SEARCHES if block.sure.any() else 1  # the mouth may be gone for long
        if block.sure.any():
            self.last_seen = block.corners[block.good][-1]
        return block.lips, block.confidence

    def search(self, image: np.ndarray) -> Tensor | None:
        """The largest mouth that is not known to be somebody else's."""
        if self.last_seen is None:
            mouths = find_mouths(self.model, image)
            self.faces, self.bystanders = len(mouths), mouths[1:].mean(1)
        else:
            mouths = find_mouths(self.model, image, _CERTAIN)
            known = torch.cat([self.last_seen.mean(0, keepdim=True), self.bystanders])
            mouths = mouths[torch.cdist(mouths.mean(1), known).argmin(1) == 0]
        if not len(mouths):
            return None
        self.last_seen = mouths[0]
        return self.last_seen


class _Block:
    """The best answer so far for each of a few frames."""

    def __init__(self, model: LipModel, images: list[np.ndarray]) -> None:
        self.model, self.images = model, images
        self.lips = torch.zeros(len(images), 2 * POINTS, 2)
        self.confidence = torch.zeros(len(images))

    @property
    def sure(self) -> Tensor:
        return self.confidence >= SURE

    @property
    def good(self) -> Tensor:
        return self.sure & (self.confidence >= _GOOD * self.confidence.max())

    @property
    def corners(self) -> Tensor:
        return corners_of(self.lips[:, :POINTS])

    def spread_from(self, corners: Tensor) -> None:
        """Try doubtful frames from `corners`, then from their neighbours while that gains any."""
        starts = corners.expand(len(self.images), 2, 2)
        for _ in self.images:
            doubtful = ~self.good
            if not doubtful.any():
                break
            self.attempt(doubtful.nonzero()[:, 0], starts[doubtful])
            if not self.good[doubtful].any():
                break
            good = self.good.nonzero()[:, 0]
            nearest = (torch.arange(len(self.images))[:, None] - good).abs().argmin(1)
            starts = self.corners[good[nearest]]

    def attempt(self, frames: Tensor, starts: Tensor) -> None:
        images = [self.images[frame] for frame in frames.tolist()]
        lips, confidence = self.model.settle(images, starts)
        found = corners_of(lips[:, :POINTS])
        stayed = (found - starts).mean(1).norm(dim=-1) < width_of(starts) / 3
        confidence *= plausible(found, images[0]) & (stayed | (confidence >= _CERTAIN))
        better = confidence > self.confidence[frames]
        self.lips[frames[better]] = lips[better]
        self.confidence[frames[better]] = confidence[better]
