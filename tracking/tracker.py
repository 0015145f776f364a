"""The default tracker: a learned image term, the manifold constraint and the temporal term."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from tracking.contours import POINTS, corners_of, width_of
from tracking.model import LipModel
from tracking.sighting import SURE
from tracking.smoothing import bridge, smooth
from tracking.state import TrackerState
from tracking.views import checked

_BLOCK = 25  # frames that are held, and given to the network, at a time
_CUT = 0.2  # mouth widths that a corner moves between frames; no smoothing crosses such a jump


class Track(NamedTuple):
    """The lips in every frame of a clip, in pixels. `tracking.contours` numbers the points."""

    times: np.ndarray  # (frames,)
    outer: np.ndarray  # (frames, 40, 2)
    inner: np.ndarray  # (frames, 40, 2)
    confidence: np.ndarray  # (frames,); below one half, the contours come from frames nearby
    faces: int  # the most that were seen at once; the largest was followed


class NoMouthError(ValueError):
    """The clip shows no mouth."""


class LipTracker(nn.Module):
    """Finds the mouth in a clip and follows its outer and inner contours."""

    def __init__(self, model: LipModel) -> None:
        super().__init__()
        self.model = model

    @torch.inference_mode()
    def forward(self, frames: Iterable[tuple[float, np.ndarray]]) -> Track:
        """Each frame is its time in seconds and a uint8 image, grey or RGB, of any size."""
        state, stream = TrackerState(self.model), iter(frames)
        stamps: list[float] = []
        results, faceless = [], 0  # frames before the first face
        while block := [(time, checked(image)) for time, image in islice(stream, _BLOCK)]:
            stamps += [time for time, _ in block]
            results.append(state.follow(stamps[-len(block) :], [image for _, image in block]))
            faceless += len(block) * state.close_up
            del block  # or two blocks would be held while the next is decoded
        times = np.array(stamps, dtype=np.float64)
        if not len(times) or not (np.diff(times) > 0).all():
            raise ValueError("a clip needs at least one frame, and times that increase")

        lips, confidence = (torch.cat(part).numpy() for part in zip(*results, strict=True))
        if state.misled:
            confidence[:faceless] = 0
        sure = confidence >= SURE
        if sure.sum() < min(3, (len(sure) + 1) // 2):  # a lone sighting is likelier a false one
            raise NoMouthError("no face or mouth was found")
        bridged = bridge(lips.reshape(len(lips), -1), times, sure)
        cuts = _cuts(torch.from_numpy(bridged).view(lips.shape)[:, :POINTS])
        shots = (np.split(part, cuts) for part in (bridged, times, confidence.clip(0.1)))
        lips = np.concatenate(list(map(smooth, *shots)), dtype=np.float32).reshape(lips.shape)
        return Track(
            times, lips[:, :POINTS], lips[:, POINTS:], confidence, max(state.most_faces, 1)
        )


def _cuts(outer: torch.Tensor) -> np.ndarray:
    moves = corners_of(outer).diff(dim=0).norm(dim=-1).amax(-1) / width_of(outer[1:])
    return np.flatnonzero(moves > _CUT) + 1
