"""Keep hold of one mouth from frame to frame, and find it again when it is lost."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tracking.contours import POINTS, width_of
from tracking.faces import mouth_of, size_of
from tracking.model import LipModel
from tracking.search import find_close_up, find_faces, shows_eyes
from tracking.sighting import SURE, see_faces_in_sequence, see_lips
from tracking.views import blank

_FIRM = 0.85  # to leave a known mouth's place for another, and to need no search
_FOUND = 0.7  # the confidence that a search needs: it gives lookalikes many chances
_GOOD = 0.9  # of a block's best confidence; frames below it get another try
_GONE = 1.0  # seconds
_MEMORY = 5.0  # seconds for which it is taken as known who is in the picture
_RECHECK = 1.0  # seconds between searches for a face while a close-up is followed
_LARGER = 1.3  # times as large: a newcomer's face is followed instead
_SMALLER = 0.45  # times as large: the face is somebody else's


class Backoff:
    """Allows an attempt at once, and then at intervals that triple from `first` to `longest`."""

    def __init__(self, first: float, longest: float) -> None:
        self.first, self.longest = first, longest
        self.restart()

    def restart(self) -> None:
        self.next, self.interval = -math.inf, self.first

    def allows(self, time: float) -> bool:
        if time < self.next:
            return False
        self.next, self.interval = time + self.interval, min(3 * self.interval, self.longest)
        return True


class TrackerState:
    """Follows a mouth through consecutive blocks of frames, of any length.

    All of a block's frames start from where the mouth was last seen, so they make one batch. Frames
    that fail start again from the nearest that succeeded, and only then is a frame searched.
    While the mouth is away, searches come to be `patience` seconds apart.

    A clip is taken for a close-up until it shows a face. From then on, a mouth counts only while
    a face is around it.
    """

    def __init__(self, model: LipModel, patience: float = 0.4) -> None:
        self.model = model
        self.close_up = True
        self.misled = False  # whether what was followed as a close-up proved to be no face's mouth
        self.most_faces = 0  # that were seen at once
        # Places are shares of the frame's sides, so that they outlast a change of resolution.
        self.last_seen: Tensor | None = None  # a face's three points
        self.bystanders = torch.empty(0, 2)  # the centres of the other mouths
        self.seen_at = self.counted_at = -math.inf
        self.searches = Backoff(0.1, patience)

    @torch.inference_mode()
    def follow(self, times: Sequence[float], images: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
        """The lips, (frames, 80, 2), and the confidence in them."""
        due = self.counted_at + (_RECHECK if self.close_up else _MEMORY)
        if due <= times[0] < self.seen_at + _MEMORY:
            self._look_for_newcomers(times[0], images[0])
        block = _Block(self.model, images, self.close_up)
        if self.last_seen is not None and self._may_be_at(self.last_seen, times[0], images[-1]):
            block.spread_from(self.last_seen)
        for frame in (block.confidence < _FIRM).nonzero()[:, 0].tolist():
            time, image = times[frame], images[frame]
            if block.confidence[frame] < _FIRM and self._may_search(time, image):
                faces = self._search(time, image)
                if block.close_up != self.close_up:  # what was seen so far does not count
                    block = _Block(self.model, images, self.close_up)
                for face in faces[:1]:
                    self.last_seen, self.seen_at = face, time
                    block.spread_from(face)
        if block.sure.any():
            self.last_seen, self.seen_at = block.faces[block.good][-1], times[-1]
        if block.confidence[-1] >= _FIRM:
            self.searches.restart()
        return block.lips, block.confidence

    def _may_be_at(self, face: Tensor, time: float, image: np.ndarray) -> bool:
        """Once a mouth has gone, one frame of a block is enough to see whether it is back."""
        if time - self.seen_at < _GONE:
            return True
        return bool(self.model.settle([image], face[None, :2] * _size(image))[1] >= SURE)

    def _may_search(self, time: float, image: np.ndarray) -> bool:
        return time >= self.searches.next and not blank(image) and self.searches.allows(time)

    def _search(self, time: float, image: np.ndarray) -> Tensor:
        """The faces that are not known to be somebody else's, the largest first."""
        known, was_close_up = time - self.seen_at < _MEMORY, self.close_up
        faces = self._find_faces(time, image, _FOUND)
        if self.close_up:
            return find_close_up(self.model, image, _FIRM if known else _FOUND) / _size(image)
        # A far smaller face may have been there all along, uncounted.
        if known and not was_close_up:
            faces = faces[self._sizes(faces, image) > _SMALLER]
        if known and len(faces) <= len(self.bystanders):  # somebody is missing
            return faces[self._is_followed(faces)]
        self.bystanders = mouth_of(faces[1:])
        return faces

    def _look_for_newcomers(self, time: float, image: np.ndarray) -> None:
        assert self.last_seen is not None
        was_close_up, size = self.close_up, _size(image)
        faces = self._find_faces(time, image, _FIRM)
        first_face = was_close_up and not self.close_up
        if first_face or (self._sizes(faces, image) > _LARGER).any():
            self.last_seen = faces[0]
        distances = mouth_of((faces - self.last_seen) * size).norm(dim=-1)
        self.bystanders = mouth_of(faces[distances > size_of(self.last_seen * size)])

    def _sizes(self, faces: Tensor, image: np.ndarray) -> Tensor:
        """As multiples of the size of the face that is followed."""
        assert self.last_seen is not None
        return size_of(faces * _size(image)) / size_of(self.last_seen * _size(image))

    def _find_faces(self, time: float, image: np.ndarray, least: float) -> Tensor:
        faces = find_faces(self.model, image, least)
        self.most_faces, self.counted_at = max(self.most_faces, len(faces)), time
        if self.close_up and shows_eyes(faces, image):
            self.close_up = False
            if self.last_seen is not None:
                self.misled = not _same_mouth(faces, self.last_seen * _size(image)).any()
        return faces / _size(image)

    def _is_followed(self, faces: Tensor) -> Tensor:
        assert self.last_seen is not None
        known = torch.cat([mouth_of(self.last_seen)[None], self.bystanders])
        return torch.cdist(mouth_of(faces), known).argmin(1) == 0


def _size(image: np.ndarray) -> Tensor:
    return torch.tensor(image.shape[1::-1])


def _same_mouth(faces: Tensor, others: Tensor) -> Tensor:
    return mouth_of(faces - others).norm(dim=-1) < width_of(others[..., :2, :]) / 3


class _Block:
    """The best answer so far for each of a few frames."""

    def __init__(self, model: LipModel, images: Sequence[np.ndarray], close_up: bool) -> None:
        self.model, self.images, self.close_up = model, images, close_up
        self.sizes = torch.tensor([image.shape[1::-1] for image in images])[:, None]
        self.lips = torch.zeros(len(images), 2 * POINTS, 2)
        self.faces = torch.zeros(len(images), 3, 2)  # as shares of the frames' sides
        self.confidence = torch.zeros(len(images))

    @property
    def sure(self) -> Tensor:
        return self.confidence >= SURE

    @property
    def good(self) -> Tensor:
        return self.sure & (self.confidence >= _GOOD * self.confidence.max())

    def spread_from(self, face: Tensor) -> None:
        """Try frames from `face`, then doubtful ones from their neighbours while any gain."""
        starts, doubtful = face.expand(len(self.images), 3, 2), self.confidence < _FIRM
        for _ in self.images:
            self.attempt(doubtful.nonzero()[:, 0], (starts * self.sizes)[doubtful])
            good = self.good
            if good.all() or not good[doubtful].any():
                break
            doubtful, known = ~good, good.nonzero()[:, 0]
            nearest = (torch.arange(len(self.images))[:, None] - known).abs().argmin(1)
            starts = self.faces[known[nearest]]

    def attempt(self, frames: Tensor, starts: Tensor) -> None:
        images = [self.images[frame] for frame in frames.tolist()]
        lips, faces, confidence = see_lips(self.model, images, starts)
        if not self.close_up and (confidence >= SURE).any():
            faces, in_face = see_faces_in_sequence(self.model, images, faces)
            confidence = torch.minimum(confidence, in_face)
        likely = _same_mouth(faces, starts) | (confidence >= _FIRM)
        better = likely & (confidence > self.confidence[frames])
        chosen = frames[better]
        self.lips[chosen], self.confidence[chosen] = lips[better], confidence[better]
        self.faces[chosen] = faces[better] / self.sizes[chosen]
