"""Level pictures of a mouth, at a fixed size, cut from frames of any size."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np


def checked(image: np.ndarray) -> np.ndarray:
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (3,)):
        raise ValueError(
            f"an image must be uint8, (height, width) or (height, width, 3), "
            f"not {image.dtype} {image.shape}"
        )
    return image


def grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image


def blank(image: np.ndarray) -> bool:
    return bool(cv2.meanStdDev(image)[1].max() < 2)


@dataclass(frozen=True)
class View:
    """A grid of pixels that is tied to the corners of the mouth.

    >>> image = np.zeros((288, 360), np.uint8)
    >>> View(columns=24, rows=16, span=1.5).cut(image, np.array([[160, 220], [200, 221]])).shape
    (16, 24)
    """

    columns: int
    rows: int
    span: float
    """The width of the picture, in mouth widths."""
    drop: float = 0.1
    """How far its centre lies below the corners, in mouth widths: the jaw opens downward."""
    samples: int = 8
    """The most that are averaged along each side of a pixel. Fewer are faster, and may alias."""

    @property
    def scale(self) -> float:
        """Pixels in a mouth's width."""
        return self.columns / self.span

    def pixels(self, shapes: np.ndarray) -> np.ndarray:
        """Where the points of unit shapes, (..., 2), fall in the picture."""
        centre = np.array([self.columns - 1, self.rows - 1]) / 2
        return (shapes - (0.5, self.drop)) * self.scale + centre

    def coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of `pixels`: the unit x and y of every pixel, each (rows, columns)."""
        rows, columns = np.indices((self.rows, self.columns), np.float32)
        x, y = self.pixels(np.zeros(2)).tolist()
        return (columns - x) / self.scale, (rows - y) / self.scale

    def share_inside(self, image: np.ndarray, corners: np.ndarray) -> float:
        """The most of the picture that a frame of this size could fill."""
        width = math.dist(*corners) * self.span + 1e-9
        height = width * self.rows / self.columns
        return min(image.shape[1] / width, 1) * min(image.shape[0] / height, 1)

    def cut(self, image: np.ndarray, corners: np.ndarray) -> np.ndarray:
        """Each pixel is the average of its window in `image`, whose border is repeated outward."""
        left, right = (complex(x, y) for x, y in corners.tolist())
        centre = left + (right - left) * complex(0.5, self.drop)
        step = (right - left) * self.span / self.columns
        # Sample so finely that interpolation touches every pixel, and then average.
        fine = min(max(round(abs(step) / 1.4), 1), self.samples)
        step /= fine
        columns, rows = fine * self.columns, fine * self.rows
        first = centre - step * complex(columns - 1, rows - 1) / 2
        matrix = np.array([[step.real, -step.imag, first.real], [step.imag, step.real, first.imag]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        picture = cv2.warpAffine(image, matrix, (columns, rows), None, flags, cv2.BORDER_REPLICATE)
        if fine == 1:
            return picture
        return cv2.resize(picture, (self.columns, self.rows), interpolation=cv2.INTER_AREA)

    def sample(self, image: np.ndarray, corners: np.ndarray, blur: float) -> np.ndarray:
        """A grey float32 picture whose point spread has a deviation of `blur` of its own pixels.

        Unlike `cut`'s, its sharpness depends neither on where the grid falls between the image's
        pixels nor on their size, until they are too coarse.
        """
        double = replace(self, columns=2 * self.columns, rows=2 * self.rows)
        picture: np.ndarray = grey(double.cut(image, corners)).astype(np.float32)
        step = math.dist(*corners) * self.span / self.columns
        # The image's own pixels, their linear interpolation and the last averaging all blur too.
        variance = blur**2 - (1 / 12 + 1 / 6) / step**2 - 1 / 12
        if variance > 0:
            picture = cv2.GaussianBlur(picture, (0, 0), 2 * math.sqrt(variance))
        return cv2.resize(picture, (self.columns, self.rows), interpolation=cv2.INTER_AREA)
