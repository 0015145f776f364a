"""Clips stored as one image file a frame."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from lipread.errors import InputError
from lipread.media.frame import Frame, check_length, check_size

IMAGE_SUFFIXES = frozenset(
    {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)


def frame_files(folder: Path) -> list[Path]:
    """A folder's numbered images in numeric order, without hidden files and depth maps."""
    files = [
        file
        for file in folder.iterdir()
        if file.suffix.lower() in IMAGE_SUFFIXES
        and re.search(r"\d", file.stem)
        and not file.name.startswith((".", "depth_"))
    ]
    if not files:
        raise InputError(f"{folder}: the folder holds no numbered images, such as 1.png")
    return sorted(files, key=_numeric_order)


def read_images(paths: Iterable[str | Path], rate: float, colour: bool = False) -> Iterator[Frame]:
    """Stream image files in the order given, as a clip of `rate` frames a second.

    A file's content tells its format, so it needs no suffix.
    """
    files = [Path(path) for path in paths]
    if files:
        check_length(files[0].parent, len(files) / rate, len(files))
    for index, file in enumerate(files):
        yield Frame(index / rate, _read_image(file, colour))


def _numeric_order(file: Path) -> list[str | int]:
    parts = re.split(r"(\d+)", file.name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _read_image(path: Path, colour: bool) -> np.ndarray:
    try:
        content = path.read_bytes()
        # OpenCV cannot tell the size without decoding; Pillow reads the header alone.
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(content)) as header:
            check_size(path, *header.size)
            header.verify()
    except Image.DecompressionBombError:
        raise InputError(f"{path}: far more pixels than the limit, 8192 x 4320") from None
    except (OSError, SyntaxError) as error:
        reason = getattr(error, "strerror", None) or "not an image, or cut short"
        raise InputError(f"{path}: {reason}") from None
    mode = cv2.IMREAD_COLOR if colour else cv2.IMREAD_GRAYSCALE
    image = cv2.imdecode(np.frombuffer(content, np.uint8), mode)
    if image is None:
        raise InputError(f"{path}: the image is damaged or cut short")
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if colour else image
