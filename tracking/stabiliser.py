"""Corners that are fixed to the face, so that a view shows the lips move and not the camera."""

import math
from collections.abc import Sequence

import numpy as np

from tracking.registration import Template

_ANCHORING = 0.8  # seconds: the time constant of the pull towards the contour
GAP = 0.5  # seconds without a mouth, after which the face is framed anew
_JUMP = 0.12  # a change of scale or roll between frames that lips do not make, but a cut does
_ASTRAY = 0.3  # mouth widths between a steady corner and the contour's: registration has failed


class Stabiliser:
    """A complementary filter, which looks at no later frame than it is given.

    Registration of the face gives each frame's motion, exactly, but would drift. The contour's
    corners do not drift, but they jitter and move with speech, so they pull only slowly.
    """

    def __init__(self) -> None:
        self.time = -math.inf
        self.template: Template
        self.lips = np.zeros(2, complex)  # the contour's corners in the template's frame

    def follow(self, frames: Sequence[tuple[float, np.ndarray]], corners: np.ndarray) -> np.ndarray:
        """Steady corners for some timed images, from their contours' `corners`, (frames, 2, 2)."""
        measured = corners.astype(float).view(complex)[..., 0]
        if frames and frames[0][0] - self.time >= GAP:
            (self.time, image), self.lips = frames[0], measured[0]
            self.template = Template(image, _mean_pose([image for _, image in frames], measured))
        poses = [self._next(*frame, lips) for frame, lips in zip(frames, measured, strict=True)]
        return np.array(poses, complex).view(float).reshape(-1, 2, 2)

    def _next(self, time: float, image: np.ndarray, lips: np.ndarray) -> np.ndarray:
        pose = _registered(self.template, self.lips, image, lips)
        pose += (pose - lips) * math.expm1((self.time - time) / _ANCHORING)
        self.time, self.template, self.lips = time, Template(image, pose), lips
        return pose


def _registered(
    template: Template, before: np.ndarray, image: np.ndarray, lips: np.ndarray
) -> np.ndarray:
    """The template's pose in `image`, from the guess that it moved as the lips did."""
    factor = (lips[1] - lips[0]) / (before[1] - before[0])
    factor = factor if abs(factor - 1) > _JUMP else 1
    pose = template.find(image, lips.mean() + factor * (template.pose - before.mean()))
    return pose if abs(pose - lips).max() < _ASTRAY * abs(pose[1] - pose[0]) else lips.copy()


def _mean_pose(images: Sequence[np.ndarray], lips: np.ndarray) -> np.ndarray:
    """The mean of the lips' corners, carried back to the first frame.

    A clip that starts in mid-word is then framed as it would be in a long recording.
    """
    template, offsets = Template(images[0], lips[0]), [np.zeros(2)]
    for image, corners in zip(images[2::2], lips[2::2], strict=True):
        pose = _registered(template, lips[0], image, corners)
        offsets.append((corners - pose) / (pose[1] - pose[0]))
    return lips[0] + np.mean(offsets, axis=0) * (lips[0, 1] - lips[0, 0])
