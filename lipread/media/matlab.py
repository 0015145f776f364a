"""AVLetters' videos, which are MATLAB files."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lipread.errors import InputError
from lipread.media.frame import Frame

_RATE = 25


def read_matlab(path: Path, colour: bool = False) -> Iterator[Frame]:
    """`vid` holds a column of pixels for each frame, and `siz` the height, width and frames."""
    from scipy.io import matlab

    try:
        content = matlab.loadmat(path)
        size = content["siz"].ravel().astype(int)
        images = content["vid"].reshape(size, order="F").transpose(2, 0, 1).clip(0, 255)
    except NotImplementedError:
        raise InputError(f"{path}: a MATLAB 7.3 file cannot be read; save it with -v7") from None
    except Exception:  # SciPy's parser meets a damaged file with errors of many types
        raise InputError(f"{path}: not an AVLetters video, or cut short") from None
    if not images.size or not np.isfinite(images).all():
        raise InputError(f"{path}: the video is empty, or holds NaN")
    for index, image in enumerate(np.ascontiguousarray(images, np.uint8)):
        yield Frame(index / _RATE, np.dstack([image] * 3) if colour else image)
