"""What pictures and sound share: opening a container, choosing a stream, and decoding it."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import av
from av.container import InputContainer

from lipread.errors import InputError

SOUND_SUFFIXES = frozenset(
    {".aac", ".aif", ".aiff", ".au", ".caf", ".flac", ".m4a", ".mp3", ".oga", ".ogg", ".opus"}
    | {".ac3", ".aifc", ".amr", ".mka", ".mp2", ".sph", ".w64", ".wav", ".weba", ".wma", ".wv"}
)
# Before version 19, PyAV refuses a file for a tag that is not UTF-8.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__ < "19" else {}
_NOT_VIDEO = "_pipe", "image2", "ico", "tty", "bin", "idf"  # FFmpeg plays images, and text
_SLACK = 0.25  # seconds that a whole file may lack
_JUMPS = -0.1, 10  # seconds; FFmpeg too takes a step outside these for a clock that was reset
_PLACEHOLDER_BYTES, _PLACEHOLDER_FRAMES = 2e9, 2**30  # stated by writers that could not seek back
# By a file's first bytes: the mark that its size follows, and the layout of both.
_SIZE_FIELDS = {
    b"RIFF": (b"RIFF", "<4xI"),
    b"FORM": (b"FORM", ">4xI"),
    b".snd": (b".snd", ">8xI"),
    b"caff": (b"data", ">4xQ"),
}


def open_media(
    source: Path | BinaryIO, format: str | None = None, **options: str
) -> InputContainer:
    """A file, or a file object such as a pipe. `options` are those of FFmpeg's demuxer."""
    # Timestamps that PyAV would have FFmpeg invent are out of order with B-frames. A playlist
    # may name no other host, and an absolute path cannot be taken for a URL, as "take:1.mp4" is.
    options = {"fflags": "-genpts", "protocol_whitelist": "file"} | options
    file = str(source.absolute()) if isinstance(source, Path) else source
    return av.open(file, "r", format, container_options=options, **_ANY_TAGS)


@contextmanager
def refusing(name: object, what: str) -> Iterator[None]:
    """Turns FFmpeg's errors into refusals."""
    try:
        yield
    except av.FFmpegError as error:
        raise InputError(f"{name}: not a {what}, or cut short ({error.strerror})") from None


def best_video(container: InputContainer) -> Any:
    """FFmpeg's choice among the video streams, if any. Cover art is not one."""
    cover = av.stream.Disposition.attached_pic
    streams = [stream for stream in container.streams.video if not stream.disposition & cover]
    best = container.streams.best("video")
    return max(streams, key=lambda stream: (stream.frames != 1, stream is best), default=None)


def best_audio(container: InputContainer) -> Any:
    """FFmpeg's choice among the audio streams, if any."""
    return container.streams.best("audio", best_video(container))


def has_sound(path: Path) -> bool:
    with suppress(av.FFmpegError, OSError), open_media(path) as container:
        return bool(container.streams.audio)
    return False


def is_recording(path: Path) -> bool:
    """Whether FFmpeg finds moving pictures or sound in a file, whatever it is called."""
    with suppress(av.FFmpegError, OSError), open_media(path) as container:
        video, name = best_video(container), container.format.name
        moving = video and video.frames != 1 and not name.endswith(_NOT_VIDEO)
        return bool(moving or container.streams.audio)
    return False


def stated_span(container: InputContainer) -> tuple[float, float]:
    """The first and the last second according to the header, which may state none: then (0, 0)."""
    placeholder = any(stream.frames >= _PLACEHOLDER_FRAMES for stream in container.streams.video)
    if not container.duration or placeholder or _clock_may_jump(container):
        return 0, 0
    start, duration = (container.start_time or 0) / av.time_base, container.duration / av.time_base
    # Some formats count the duration from zero, and some from the start.
    return start, duration if 0 <= start < duration else start + duration


def decode(container: InputContainer, stream: Any, file: Path | None = None) -> Iterator[Any]:
    """A stream's frames, each with the time at which FFmpeg would play it.

    Packets that cannot be decoded are passed over. If the container is a `file`, it is refused
    for more than a moment of those, and for ending too soon.
    """
    if stream.codec_context is None:
        raise InputError(f"{container.name}: FFmpeg has no decoder for its {stream.type}")
    may_jump, offset, expected = _clock_may_jump(container), 0, None
    rate = stream.type == "video" and stream.guessed_rate
    usual = round(1 / (rate * stream.time_base)) if rate else 0
    for frame in _frames(container, stream, file):
        stamp, tick = frame.best_effort_timestamp, stream.time_base
        if stamp is None:
            stamp = (expected or 0) - offset
        elif may_jump and expected is not None:
            step = stamp + offset - expected
            offset -= 0 if _JUMPS[0] < float(step * tick) < _JUMPS[1] else step
        frame.pts, frame.time_base = stamp + offset, tick
        expected = frame.pts + (frame.duration or usual)
        yield frame


def _frames(container: InputContainer, stream: Any, file: Path | None) -> Iterator[Any]:
    what = "video" if stream.type == "video" else "sound"
    promised = 0 if _length_may_be_guessed(container) else stated_span(container)[1]
    end, lost, begun, half_a_packet, half_a_frame = 0.0, 0.0, False, False, False
    for packet in container.demux():  # all streams: the sound may outlast the picture
        seconds = float((packet.duration or 0) * packet.time_base)
        if packet.size:
            half_a_packet = packet.is_corrupt
            end = max(end, float((packet.pts or packet.dts or 0) * packet.time_base) + seconds)
        if packet.stream and packet.stream.index != stream.index:
            continue
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            frames, half_a_frame = [], what == "video"  # sound may end in a tag
            lost += seconds * begun  # a broadcast is joined between two key frames
        if file and lost > _SLACK:
            raise InputError(f"{file}: the {what} is damaged or cut short at {end:.2f} seconds")
        for frame in frames:
            begun, half_a_frame = True, frame.is_corrupt
            yield frame
    half_a_packet = half_a_packet and file is not None and not _has_all_it_states(file)
    if file and (half_a_frame or half_a_packet or 0 < end < promised - _SLACK):
        raise InputError(f"{file}: the {what} is cut short at {end:.2f} seconds")


def _length_may_be_guessed(container: InputContainer) -> bool:
    """Where none is stated, FFmpeg gives the time that the file's size lasts at its bit rate."""
    played = filter(None, (best_video(container), best_audio(container)))
    rates = [stream.codec_context and stream.codec_context.bit_rate for stream in played]
    seconds = (container.duration or 0) / av.time_base
    return all(rates) and seconds * sum(rates) / 8 < 1.01 * (container.size or 0)


def _has_all_it_states(file: Path) -> bool:
    """Whether a last packet is short only because the header's size was never filled in."""
    with file.open("rb") as opened:
        head = opened.read(1 << 16)
    if head[:4] not in _SIZE_FIELDS:
        return False
    mark, field = _SIZE_FIELDS[head[:4]]
    (stated,) = struct.unpack_from(field, head, start := max(head.find(mark), 0))
    return not file.stat().st_size < start + stated < _PLACEHOLDER_BYTES


def _clock_may_jump(container: InputContainer) -> bool:
    flag: Any = av.format.Flags.ts_discont
    return bool(container.format.flags & flag.value)
