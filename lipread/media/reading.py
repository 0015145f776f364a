"""One way in for every kind of clip."""

from collections.abc import Iterator
from pathlib import Path

from lipread.errors import InputError
from lipread.media.frame import ASSUMED_RATE, Frame, check_length
from lipread.media.images import (
    IMAGE_SUFFIXES,
    frame_files,
    is_animated,
    read_animation,
    read_images,
)
from lipread.media.matlab import read_matlab
from lipread.media.video import read_video, stated_frames


def read_frames(path: str | Path, colour: bool = False, limited: bool = True) -> Iterator[Frame]:
    """Stream a video, a folder of numbered frames (25 a second), an image or an AVLetters file.

    Only one frame is held at a time. Unusable input raises `InputError`; a file that is cut short
    may do so only after its last whole frame. Unless `limited` is false, so does a clip of more
    than `MAX_SECONDS` or `MAX_FRAMES`.
    """
    path = Path(path)
    if path.is_dir():
        files = frame_files(path)
        if limited:
            check_length(path, len(files) / ASSUMED_RATE, len(files))
        return read_images(files, ASSUMED_RATE, colour)
    if not path.is_file():
        raise InputError(f"{path}: no such file or folder")
    if path.stat().st_size == 0:
        raise InputError(f"{path}: the file is empty")
    if is_animated(path):
        frames = read_animation(path, colour)
    elif path.suffix.lower() in IMAGE_SUFFIXES:
        frames = read_images([path], ASSUMED_RATE, colour)
    elif path.suffix.lower() == ".mat":
        frames = read_matlab(path, colour)
    else:
        frames = read_video(path, colour, limited)
    return _within_limits(path, frames) if limited else frames


def expected_frames(path: Path) -> int | None:
    """About how many frames `read_frames` will give, for a progress bar."""
    return len(frame_files(path)) if path.is_dir() else stated_frames(path)


def _within_limits(path: Path, frames: Iterator[Frame]) -> Iterator[Frame]:
    start = None
    for count, frame in enumerate(frames, start=1):
        start = frame.time if start is None else start
        check_length(path, frame.time - start, count)
        yield frame
