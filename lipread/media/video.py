"""Video files, through PyAV."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from lipread.errors import InputError
from lipread.media.frame import Frame, check_length, check_size

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".gif", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts"}
    | {".3g2", ".dv", ".m2ts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m"}
)
ASSUMED_RATE = 25.0
_SLACK = 0.25  # seconds by which a whole file may fall short of the length in its header


def read_video(path: Path, colour: bool) -> Iterator[Frame]:
    """Stream a video's frames, turned upright, with their timestamps."""
    try:
        with open_media(path) as container:
            yield from _frames(path, container, colour)
    except av.FFmpegError as error:
        raise InputError(f"{path}: not a video, or cut short ({error.strerror})") from None


def declared_frames(path: Path) -> int | None:
    """About how many frames the header promises, if it can be read."""
    try:
        with open_media(path) as container:
            stream = container.streams.video[0]
            rate = stream.guessed_rate or ASSUMED_RATE
            return stream.frames or round(_declared_seconds(container) * rate) or None
    except (av.FFmpegError, IndexError):
        return None  # reading it will say what is wrong


def open_media(path: Path) -> InputContainer:
    # An absolute path cannot be taken for a URL, as "take:1.mp4" would be.
    return av.open(str(path.absolute()), metadata_errors="ignore")


def _frames(path: Path, container: InputContainer, colour: bool) -> Iterator[Frame]:
    if not container.streams.video:
        raise InputError(f"{path}: the file holds no pictures")
    stream = container.streams.video[0]
    check_size(path, stream.width, stream.height)
    check_length(path, _declared_seconds(container), stream.frames)
    interval = 1 / float(stream.guessed_rate or ASSUMED_RATE)
    reformatter = VideoReformatter()  # shared, because setting one up costs more than using it
    times: tuple[float, float] | None = None  # of the first frame and of the latest
    for count, frame in enumerate(decode_whole(path, container, stream), start=1):
        time = frame.time or 0.0
        if times and time <= times[1]:  # a missing or repeated timestamp
            time = times[1] + interval
        times = (times[0] if times else time, time)
        check_size(path, frame.width, frame.height)
        check_length(path, time - times[0], count)  # some headers give no length
        image = reformatter.reformat(frame, format="rgb24" if colour else "gray").to_ndarray()
        yield Frame(time, np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90))))
    if times is None:
        raise InputError(f"{path}: the video has no frames")


def decode_whole(
    path: Path, container: InputContainer, stream: av.VideoStream | av.AudioStream
) -> Iterator[Any]:
    """Decode one stream, and refuse a file that ends midway or before its header says it does."""
    end, half_a_packet, half_a_frame = 0.0, False, False
    for packet in container.demux():  # all streams: the sound may outlast the picture
        if packet.size:
            half_a_packet = packet.is_corrupt
            ticks = (packet.pts or packet.dts or 0) + (packet.duration or 0)
            end = max(end, float(ticks * (packet.time_base or 0)))
        if packet.stream is stream:
            for frame in stream.decode(packet):
                half_a_frame = frame.is_corrupt  # the only sign, in formats that state no length
                yield frame
    if half_a_packet or half_a_frame or 0 < end < _declared_seconds(container) - _SLACK:
        what = "video" if stream.type == "video" else "sound"
        raise InputError(f"{path}: the {what} is cut short at {end:.2f} seconds")


def _declared_seconds(container: InputContainer) -> float:
    return (container.duration or 0) / av.time_base
