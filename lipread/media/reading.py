"""One way in for every kind of clip."""

from collections.abc import Iterator
from pathlib import Path

from lipread.errors import InputError
from lipread.media.frame import Frame
from lipread.media.images import IMAGE_SUFFIXES, frame_files, read_images
from lipread.media.matlab import read_matlab
from lipread.media.video import ASSUMED_RATE, declared_frames, read_video


def read_frames(path: str | Path, colour: bool = False) -> Iterator[Frame]:
    """Stream a video, a folder of numbered frames (25 a second), a photograph or an AVLetters file.

    Only one frame is held at a time. Unusable input raises `InputError`; a file that is cut short
    may do so only after its last whole frame.

    >>> for time, image in read_frames("hello.mp4"):
    ...     print(time, image.shape)
    """
    path = Path(path)
    if path.is_dir():
        return read_images(frame_files(path), ASSUMED_RATE, colour)
    if not path.is_file():
        raise InputError(f"{path}: no such file or folder")
    if path.stat().st_size == 0:
        raise InputError(f"{path}: the file is empty")
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return read_images([path], ASSUMED_RATE, colour)
    if path.suffix.lower() == ".mat":
        return read_matlab(path, colour)
    return read_video(path, colour)


def expected_frames(path: Path) -> int | None:
    """About how many frames `read_frames` will give, for a progress bar."""
    return len(frame_files(path)) if path.is_dir() else declared_frames(path)
