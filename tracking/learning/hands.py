"""A drawn hand, beside the mouth or over it."""

import cv2
import numpy as np

from tracking.contours import RIGHT_CORNER
from tracking.learning.examples import HEAD
from tracking.learning.heads import Head, X, at, smooth_noise

_VISIBLE, _HIDDEN = 0.1, 0.35  # shares of the outer contour under the fingers


def hold_hand_near(head: Head, rng: np.random.Generator) -> None:
    """Paint a hand somewhere on the face, unless it would hide the lips."""
    fingers, shade = _hand(head, rng.normal([0.5, 0.2], [1.2, 0.8]), rng)
    if at(fingers, head.outer).mean() < _VISIBLE:
        head.paint(fingers, shade)


def hand_over_mouth(
    head: Head, picture: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The picture with much of the mouth hidden, and the corners of what is left of it.

    That part could pass for all of a small mouth, or of a turned one.
    """
    middle, offset = head.outer.mean(axis=0), rng.normal([0, -0.4], [0.8, 0.4])
    for nearer in 0.7 ** np.arange(12):
        fingers, shade = _hand(head, middle + nearer * offset, rng)
        if at(fingers, head.outer).mean() > _HIDDEN:
            break
    corners = head.outer[::RIGHT_CORNER]
    hidden = at(fingers, corners)[:, None]
    if hidden.min() < 0.5:
        corners = corners + rng.uniform(0.3, 1) * hidden * (middle - corners)
    return picture + fingers * (shade - picture), corners


def _hand(head: Head, tip: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Where fingers that reach up or across to `tip` cover the picture, and their shade there."""
    angle, width = rng.normal(np.pi / 2, 0.9), rng.uniform(0.26, 0.4)
    along = np.array([np.cos(angle), np.sin(angle)])
    across = np.array([-along[1], along[0]]) * width
    height = np.zeros_like(X)
    for finger in range(-2, 2):
        start = tip + (finger + 0.5) * across * rng.uniform(1, 1.15) + rng.uniform(0, 0.3) * along
        ends = HEAD.pixels(np.array([start, tip + 3 * along + (finger + 0.5) * across]))
        canvas = np.zeros(X.shape, np.uint8)
        cv2.polylines(canvas, [ends.astype(np.int32)], False, 1, round(width * HEAD.scale))
        height = np.maximum(height, cv2.distanceTransform(canvas, cv2.DIST_L2, 3))
    rounded = np.sqrt(height / (height.max() + 1e-6))
    creases = rng.uniform(0.2, 0.8)
    shade = head.skin * rng.uniform(0.7, 1.4) * (1 - creases + creases * rounded)
    share = cv2.GaussianBlur(height.clip(0, 1), (0, 0), rng.uniform(0.5, 1.5))
    return share, shade * (1 + 0.06 * smooth_noise(rng, 25, 25))
