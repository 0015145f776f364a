"""A training picture that can be painted and warped while its labels stay true.

Lengths are in the unit coordinates of the mouth that the picture was cut around.
"""

from dataclasses import dataclass
from typing import SupportsInt

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from tracking.contours import POINTS, RIGHT_CORNER
from tracking.learning.examples import HEAD

SIZE = (HEAD.columns, HEAD.rows)
X, Y = HEAD.coordinates()
DOWN = np.array([0, 1])
_PIXELS = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in SIZE))
_FAR = 100  # beyond any picture


@dataclass
class Head:
    grey: np.ndarray
    opacity: np.ndarray  # 0 where a backdrop shows
    depth: np.ndarray
    points: np.ndarray  # (81, 2): the outer contour, the inner, and the point between the eyes

    @property
    def outer(self) -> np.ndarray:
        return self.points[:POINTS]

    @property
    def inner(self) -> np.ndarray:
        return self.points[POINTS:-1]

    @property
    def skin(self) -> float:
        """The brightness of the skin around the mouth."""
        return float(np.median(self.grey[_CHEEKS]))

    def paint(self, share: np.ndarray, shade: np.ndarray | float) -> None:
        self.grey += share * (shade - self.grey)

    def stretch(self, axis: int, old: np.ndarray, new: np.ndarray) -> None:
        """Move the pictures along x (axis 0) or y, so that places `old` come to `new`.

        Both are (rows or columns, knots). Where `new` runs backward, the earlier knots hide the
        later. The caller moves `points`.
        """
        wanted = (X, Y.T)[axis]
        old, new = (
            np.hstack([knots[:, :1] - _FAR, knots, knots[:, -1:] + _FAR])
            for knots in (old, np.maximum.accumulate(new, axis=1))
        )
        # Laid end to end, all the lines take one interpolation.
        starts = 4 * _FAR * np.arange(len(wanted))[:, None]
        shift = np.interp(wanted + starts, (new + starts).ravel(), old.ravel()) - wanted
        maps = list(_PIXELS)
        maps[axis] = maps[axis] + HEAD.scale * (shift.T if axis else shift).astype(np.float32)
        self.grey = _remapped(self.grey, maps, cv2.INTER_CUBIC).clip(0)
        self.opacity = _remapped(self.opacity, maps, cv2.INTER_LINEAR)
        self.depth = _remapped(self.depth, maps, cv2.INTER_LINEAR)


_CHEEKS = (abs(abs(X - 0.5) - 0.6) < 0.15) & (abs(Y + 0.4) < 0.2)


def _remapped(picture: np.ndarray, maps: list[np.ndarray], method: int) -> np.ndarray:
    return cv2.remap(picture, maps[0], maps[1], method, borderMode=cv2.BORDER_REPLICATE)


def smooth_noise(
    rng: np.random.Generator, columns: SupportsInt, rows: SupportsInt, size: tuple[int, int] = SIZE
) -> np.ndarray:
    """Noise of about unit size that varies `columns` times across and `rows` times down."""
    coarse = rng.standard_normal((int(rows), int(columns)), dtype=np.float32)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def at(picture: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The picture's values at points, (n, 2)."""
    return map_coordinates(picture, HEAD.pixels(points).T[::-1], order=1, mode="nearest")


def bump(distance: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-np.minimum((distance / width) ** 2, 30))  # the cap avoids slow subnormals


def mask(polygon: np.ndarray, blur: float) -> np.ndarray:
    """1 inside a polygon and 0 outside. `blur` is in pixels."""
    canvas = np.zeros(SIZE[::-1], np.uint8)
    corners = np.round(16 * HEAD.pixels(polygon)).astype(np.int32)
    cv2.fillPoly(canvas, [corners], 255, cv2.LINE_8, shift=4)
    return cv2.GaussianBlur(canvas, (0, 0), blur) * np.float32(1 / 255)


def band(first: np.ndarray, second: np.ndarray, blur: float) -> np.ndarray:
    """The region between two curves that run the same way."""
    return mask(np.concatenate([first, second[::-1]]), blur)


def halves(contour: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The upper curve and the lower, both from left to right."""
    return contour[: RIGHT_CORNER + 1], np.roll(contour, -1, axis=0)[RIGHT_CORNER - 1 :][::-1]
