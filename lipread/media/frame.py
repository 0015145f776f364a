"""A frame, and the limits on what is read."""

from typing import NamedTuple

import numpy as np

from lipread.errors import InputError

MAX_PIXELS = 8192 * 4320
MAX_SECONDS = 3600
MAX_FRAMES = 250_000
ASSUMED_RATE = 25.0  # frames a second, where nothing states it


class Frame(NamedTuple):
    """One upright picture of a clip."""

    time: float
    """Seconds on the file's own clock, which need not start at zero. Always increasing."""
    image: np.ndarray
    """uint8: (height, width) in grey, or (height, width, 3) in RGB."""


def check_size(name: object, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{name}: {width} x {height} pixels is more than the limit, 8192 x 4320")


def check_length(name: object, seconds: float, frames: int) -> None:
    if seconds > MAX_SECONDS:
        raise InputError(f"{name}: longer than the limit of {MAX_SECONDS} seconds; cut it up")
    if frames > MAX_FRAMES:
        raise InputError(f"{name}: longer than the limit of {MAX_FRAMES} frames; cut it up")
