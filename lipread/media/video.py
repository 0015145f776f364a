"""Video as a player shows it: upright, with square pixels, and at its own times."""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange, VideoReformatter

from lipread.errors import InputError
from lipread.media.container import best_video, decode, open_media, refusing, stated_span
from lipread.media.frame import ASSUMED_RATE, Frame, check_length, check_size

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".gif", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts"}
    | {".3g2", ".dv", ".m2ts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m"}
    | {".apng", ".asf", ".f4v", ".h264", ".hevc", ".ivf", ".m2v", ".mjpeg", ".nut", ".qt"}
)
_LUMA_FIRST = "yuv420p", "yuv422p", "yuv444p", "nv12"  # whose first plane is 8-bit brightness


def stream_frames(
    source: InputContainer | BinaryIO, colour: bool = False, name: object = "the stream"
) -> Iterator[Frame]:
    """The frames of an open PyAV container, such as a camera, or of a file object, such as a pipe.

    It may go on for ever, and may end anywhere. The source is left open. `name` is for errors.
    """
    with (
        refusing(name, "video"),
        nullcontext(source) if isinstance(source, InputContainer) else open_media(source) as opened,
    ):
        yield from _frames(name, opened, colour, file=None)


def read_video(path: Path, colour: bool, limited: bool) -> Iterator[Frame]:
    with refusing(path, "video"), open_media(path) as container:
        if limited:
            start, end = stated_span(container)
            check_length(path, end - start, 0)
        yield from _frames(path, container, colour, file=path)


def stated_frames(path: Path) -> int | None:
    """About how many frames the header promises, if it can be read."""
    try:
        with open_media(path) as container:
            stream, (start, end) = best_video(container), stated_span(container)
            return stream and (round((end - start) * _rate(stream)) or None)
    except av.FFmpegError:
        return None  # reading it will say what is wrong


def _frames(
    name: object, container: InputContainer, colour: bool, file: Path | None
) -> Iterator[Frame]:
    if not (stream := best_video(container)):
        raise InputError(f"{name}: it holds no pictures")
    codec, time = stream.codec_context, None
    if codec:
        check_size(name, codec.width, codec.height)
    # The container's pixel aspect overrides the codec's, which may change from frame to frame.
    overridden = codec and stream.sample_aspect_ratio != codec.sample_aspect_ratio
    reformatter = VideoReformatter()  # shared, because setting one up costs more than using it
    for frame in decode(container, stream, file):
        time = frame.time if time is None or frame.time > time else time + 1 / _rate(stream)
        aspect = (stream if overridden else codec).sample_aspect_ratio
        width = max(round(frame.width * float(aspect or 1)), 1)
        check_size(name, max(width, frame.width), frame.height)
        yield Frame(time, _upright(_pixels(frame, width, colour, reformatter), frame))
    if time is None:
        raise InputError(f"{name}: the video has no frames")


def _rate(stream: Any) -> float:
    return float(stream.guessed_rate or ASSUMED_RATE)


def _pixels(frame: Any, width: int, colour: bool, reformatter: VideoReformatter) -> np.ndarray:
    plain = frame.format.name in _LUMA_FIRST and frame.color_range != ColorRange.JPEG
    if plain and not colour and width == frame.width and frame.planes[0].line_size > 0:
        # The same levels as FFmpeg's scaler gives, in a quarter of its time.
        luma = np.frombuffer(frame.planes[0], np.uint8).reshape(frame.height, -1)[:, :width]
        return cv2.addWeighted(luma, 255 / 219, luma, 0, -16 * 255 / 219)
    layout = "rgb24" if colour else "gray"
    return reformatter.reformat(frame, width, format=layout, threads=1).to_ndarray()


def _upright(image: np.ndarray, frame: Any) -> np.ndarray:
    """The display matrix moves the pixel at (x, y) to (a x + c y, b x + d y)."""
    if matrix := frame.side_data.get("DISPLAYMATRIX"):
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
        if a and b:  # not by quarter turns
            turn = np.array([[a, c], [b, d]]) / np.hypot([a, c], [b, d]).clip(1)
            centre = (np.array(size := image.shape[1::-1]) - 1) / 2
            return cv2.warpAffine(image, np.c_[turn, centre - turn @ centre], size)
        image, across, down = (image.swapaxes(0, 1), c, b) if b else (image, a, d)
        image = image[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
    return np.ascontiguousarray(image)
