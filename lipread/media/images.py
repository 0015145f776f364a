"""Clips stored as one image file a frame, and animated images."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image, ImageSequence

from lipread.errors import InputError
from lipread.media.frame import ASSUMED_RATE, Frame, check_size

_MAY_MOVE = frozenset({".png", ".tif", ".tiff", ".webp"})
IMAGE_SUFFIXES = _MAY_MOVE | {".bmp", ".jpeg", ".jpg", ".pgm", ".ppm"}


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
    for index, path in enumerate(paths):
        yield Frame(index / rate, _read_image(Path(path), colour))


def is_animated(path: Path) -> bool:
    """Whether it is a PNG, WebP or TIFF file of several frames."""
    if path.suffix.lower() not in _MAY_MOVE:
        return False
    with suppress(InputError), _opened(path) as image:  # reading it will say what is wrong
        return getattr(image, "is_animated", False)
    return False


def read_animation(path: Path, colour: bool) -> Iterator[Frame]:
    with _opened(path) as image:
        time, poster = 0.0, bool(image.info.get("default_image"))
        for page in islice(ImageSequence.Iterator(image), poster, None):
            check_size(path, *page.size)
            if page.mode.startswith("I;16"):  # which Pillow would clip, not scale
                page = Image.fromarray((np.array(page) >> 8).astype(np.uint8))
            yield Frame(time, np.array(page.convert("RGB" if colour else "L")))
            time += image.info.get("duration", 0) / 1000 or 1 / ASSUMED_RATE


def _numeric_order(file: Path) -> list[str | int]:
    parts = re.split(r"(\d+)", file.name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """Pillow reads the header alone, where OpenCV cannot tell the size without decoding."""
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(path)
        with image:
            check_size(path, *image.size)
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"{path}: far more pixels than the limit, 8192 x 4320") from None
    except Exception as error:  # its parsers meet a damaged file with errors of many types
        reason = error.strerror if isinstance(error, OSError) else None
        raise InputError(f"{path}: {reason or 'not an image, or cut short'}") from None


def _read_image(path: Path, colour: bool) -> np.ndarray:
    with _opened(path) as header:
        if header.format == "BMP":  # OpenCV would print its own complaint
            header.load()
        header.verify()
        content = path.read_bytes()
        if header.format == "PPM":  # OpenCV ignores the level that such a file calls white
            (frame,) = av.CodecContext.create("ppm", "r").decode(av.Packet(content))
            rgb = np.ascontiguousarray(frame.to_ndarray(format="rgb24", threads=1), np.uint8)
            return rgb if colour else cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    mode = cv2.IMREAD_COLOR if colour else cv2.IMREAD_GRAYSCALE
    image = cv2.imdecode(np.frombuffer(content, np.uint8), mode)
    if image is None:
        raise InputError(f"{path}: the image is damaged or cut short")
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if colour else image
