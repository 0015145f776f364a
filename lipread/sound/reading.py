"""The sound of a video or of a sound file, on the clock of its pictures."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from lipread.errors import InputError
from lipread.media.video import decode_whole, open_media

SOUND_SUFFIXES = frozenset(
    {".aac", ".aif", ".aiff", ".au", ".caf", ".flac", ".m4a", ".mp3", ".oga", ".ogg", ".opus"}
    | {".sph", ".wav", ".wma"}
)
RATE = 16_000
MAX_SECONDS = 60
_DRIFT = 0.02  # seconds by which a timestamp may miss its sample, as coarse ones do


def read_sound(path: Path, rate: int = RATE, limit: float = MAX_SECONDS) -> np.ndarray:
    """The mean of the channels, as float32 at `rate` samples a second.

    In a video, sample 0 falls at the first picture. Sound before it is dropped, and silence
    stands wherever the timestamps leave a gap. More than `limit` seconds are refused.
    """
    if not path.is_file():
        raise InputError(f"{path}: {'it holds no sound' if path.exists() else 'no such file'}")
    try:
        origin = _first_picture(path)
        with open_media(path) as container:
            if not container.streams.audio:
                raise InputError(f"{path}: the file holds no sound, which is needed here")
            samples = _laid_out(path, _pieces(path, container, rate), origin, rate, limit)
    except av.FFmpegError as error:
        raise InputError(f"{path}: not a sound, or cut short ({error.strerror})") from None
    if not len(samples):
        raise InputError(f"{path}: the sound is empty")
    if not np.isfinite(samples).all():
        raise InputError(f"{path}: the sound holds NaN or an infinity")
    return samples


def _first_picture(path: Path) -> float | None:
    with open_media(path) as container:
        for stream in container.streams.video[:1]:
            if not stream.disposition & av.stream.Disposition.attached_pic:  # an album's cover
                return next((frame.time for frame in container.decode(stream)), None)
    return None


def _pieces(
    path: Path, container: InputContainer, rate: int
) -> Iterator[tuple[float | None, np.ndarray]]:
    """Runs of samples, each with the time of its first."""
    resampler = av.AudioResampler("fltp", rate=rate)
    for frame in chain(decode_whole(path, container, container.streams.audio[0]), [None]):
        try:
            pieces = resampler.resample(frame)
        except ValueError:
            raise InputError(f"{path}: the sound changes its rate or channels midway") from None
        for piece in pieces:
            yield piece.time, piece.to_ndarray().mean(0)


def _laid_out(
    path: Path,
    pieces: Iterator[tuple[float | None, np.ndarray]],
    origin: float | None,
    rate: int,
    limit: float,
) -> np.ndarray:
    parts, end = [np.zeros(0, np.float32)], 0
    for time, samples in pieces:
        origin = time if origin is None else origin
        gap = 0 if time is None or origin is None else round((time - origin) * rate) - end
        if end and abs(gap) < _DRIFT * rate:
            gap = 0
        if end + gap + len(samples) > limit * rate:
            raise InputError(f"{path}: the sound is longer than the limit, {limit:g} s")
        parts += [np.zeros(max(gap, 0), np.float32), samples[max(-gap, 0) :]]
        end += len(parts[-2]) + len(parts[-1])
    return np.concatenate(parts)
