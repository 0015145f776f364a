"""Turn a head about its depth map, and light it from another side."""

import cv2
import numpy as np

from tracking.learning.examples import HEAD
from tracking.learning.heads import Head, X, Y, at


def turn(head: Head, axis: int, degrees: float) -> None:
    """Swing the nose along x (axis 0) or y, towards lower values if `degrees` is positive."""
    depths = at(head.depth, head.points)
    pivot = head.points[:-1, axis].mean(), depths[:-1].mean() + 0.7
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))

    def projected(along: np.ndarray, depth: np.ndarray) -> np.ndarray:
        return pivot[0] + cos * (along - pivot[0]) + sin * (depth - pivot[1])

    old = (X, Y.T)[axis]
    new = projected(old, head.depth.T if axis else head.depth)
    if degrees > 0:  # what is nearer hides the far cheek, which here comes first
        new = np.minimum.accumulate(new[:, ::-1], axis=1)[:, ::-1]
    head.stretch(axis, old, new)
    head.points[:, axis] = projected(head.points[:, axis], depths)


def relight(head: Head, rng: np.random.Generator) -> None:
    """Add the shading and the sheen of one lamp, which is likelier to be above than below."""
    slopes = np.gradient(HEAD.scale * cv2.GaussianBlur(head.depth, (0, 0), 2))
    down, across = rng.normal([-0.4, 0], [0.7, 0.9]).tolist()
    facing = (1 + down * slopes[0] + across * slopes[1]) / np.sqrt(
        (1 + slopes[0] ** 2 + slopes[1] ** 2) * (1 + down**2 + across**2)
    )
    facing, ambient = facing.clip(0.01), rng.uniform(0.15, 0.8)
    head.grey *= ambient + (1 - ambient) * facing + rng.uniform(0, 0.8) ** 2 * facing**16
