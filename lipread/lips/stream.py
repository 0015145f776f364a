"""From frames to pictures of the mouth, causally and in bounded memory."""

import math
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch

from lipread.errors import InputError
from lipread.lips.framing import mouth_share, shows_face
from lipread.media import Frame
from tracking import SURE, LipModel, View
from tracking.contours import POINTS, corners_of
from tracking.features import GREY_MATRIX
from tracking.stabiliser import GAP, Stabiliser
from tracking.state import Backoff, TrackerState
from tracking.views import checked, grey

_FRAMING = 0.42  # seconds of frames that are held when a mouth appears, to place its region
_BLOCK = 0.06  # seconds of frames that go through the network together after that
_FASTEST = 60  # frames a second; of faster ones, no more than at this rate are held
STEADIED, _BLUR = View(columns=64, rows=48, span=1.7), 0.65
_PATIENCE = 0.85  # seconds between searches of an empty room
# Models of format 1 were trained on whole frames if those were smaller, or their mouths wider.
_SMALL, _CLOSE_UP = 100, 0.45  # pixels on the shorter side; a share of the longer
_IN_FRAME = 0.35  # the least share of a picture that must come from inside the frame


class Mouth(NamedTuple):
    """One frame's mouth."""

    time: float
    image: np.ndarray
    """uint8 grey: the crop, or the whole frame where the region is "frame"."""
    confidence: float
    """0 where no mouth is seen, and `image` then repeats the last one or is blank."""
    outer: np.ndarray | None = None
    """(40, 2), in the frame's pixels."""
    inner: np.ndarray | None = None


class MouthStream:
    """Gives one `Mouth` for every frame, in order: 2 frames late, or 0.4 s when a mouth appears.

    `lipread.lips.mouths.Mouths` explains the regions.
    """

    def __init__(self, region: str, model: LipModel) -> None:
        self.region, self.model, self.automatic = region, model, region == "auto"
        self.state, self.stabiliser = TrackerState(model, _PATIENCE), Stabiliser()
        self.face_checks = Backoff(0.3, 6.0)
        self.view = GREY_MATRIX if region == "contour" else STEADIED
        self.image = np.zeros((self.view.rows, self.view.columns), np.uint8)
        self.held: list[Frame] = []
        self.seen_at = -math.inf

    @property
    def faces(self) -> int:
        """The most that were seen at once."""
        return self.state.most_faces

    def push(self, frame: Frame) -> list[Mouth]:
        """The mouths that this frame completes. A missing mouth is no error."""
        time, image = frame.time, grey(checked(frame.image))
        if self.region == "auto" and min(image.shape) < _SMALL:
            self.region = "frame"
        if self.region == "frame" and self.face_checks.allows(time):
            self._expect_no_face(image)
        if self.region in ("frame", "whole"):
            return [Mouth(time, image, 1.0)]
        self.held.append(Frame(time, image))
        wait = _BLOCK if self.held[0].time - self.seen_at < GAP else _FRAMING
        waited = max(time - self.held[0].time, len(self.held) / _FASTEST)
        return self.finish() if waited >= wait else []

    def finish(self) -> list[Mouth]:
        """The mouths of the frames that are still held."""
        frames, self.held = self.held, []
        if not frames:
            return []
        times, images = zip(*frames, strict=True)
        lips, confidence = self.state.follow(times, images)
        if self.region == "auto" and (share := mouth_share(images, lips, confidence)):
            self.region = "frame" if share > _CLOSE_UP else "steadied"
        if self.region == "frame":
            return [Mouth(time, image, 1.0) for time, image in frames]

        corners = corners_of(lips[:, :POINTS]).numpy()
        inside = np.array(list(map(self.view.share_inside, images, corners)))
        confidence = confidence * (confidence >= SURE) * torch.from_numpy(inside > _IN_FRAME)
        if self.region != "contour":
            seen = confidence.numpy() > 0
            corners = corners.copy()
            corners[seen] = self.stabiliser.follow(list(compress(frames, seen)), corners[seen])
        return list(map(self._mouth, frames, corners, lips.numpy(), confidence.tolist()))

    def _mouth(
        self, frame: Frame, corners: np.ndarray, lips: np.ndarray, confidence: float
    ) -> Mouth:
        if not confidence:
            return Mouth(frame.time, self.image, 0.0)
        self.seen_at = frame.time
        if self.region == "contour":
            self.image = self.view.cut(frame.image, corners)
        else:
            self.image = self.view.sample(frame.image, corners, _BLUR).round().astype(np.uint8)
        return Mouth(frame.time, self.image, confidence, lips[:POINTS], lips[POINTS:])

    def _expect_no_face(self, image: np.ndarray) -> None:
        if not shows_face(self.model, image):
            return
        if not self.automatic:
            raise InputError(
                "it shows a whole face, but the model reads pictures of the mouth alone; "
                "crop it as the training clips are, or train on faces"
            )
        self.region = "steadied"
