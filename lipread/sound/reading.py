"""The sound of a video or of a sound file, on the clock of its pictures."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import av
import numpy as np

from lipread.errors import InputError
from lipread.media.container import best_audio, best_video, decode, open_media, refusing
from lipread.sound.cleaning import downmix, frame_powers, mains_hum

RATE = 16_000
MAX_SECONDS = 60
_DRIFT = 0.02  # seconds by which a timestamp may miss its sample, as coarse ones do


def read_sound(
    path: Path, rate: int = RATE, limit: float = MAX_SECONDS, keep_hum: bool = False
) -> np.ndarray:
    """All that `stream_sound` gives, in one array. More than `limit` seconds are refused."""
    blocks, samples = [], 0
    for block in stream_sound(path, rate, keep_hum):
        blocks.append(block)
        if (samples := samples + len(block)) > limit * rate:
            raise InputError(f"{path}: the sound is longer than the limit, {limit:g} s")
    return np.concatenate(blocks)


def stream_sound(path: Path, rate: int = RATE, keep_hum: bool = False) -> Iterator[np.ndarray]:
    """Sound of any length, a second at a time: one channel of float32, without mains hum.

    In a video, sample 0 falls at the first picture. Sound before it is dropped, and silence
    stands wherever the timestamps leave a gap.
    """
    if not path.is_file():
        raise InputError(f"{path}: {'it holds no sound' if path.exists() else 'no such file'}")
    loudest = None
    for window, middle in _windows(_channels(path, rate), rate):
        if not np.isfinite(window).all():
            raise InputError(f"{path}: the sound holds NaN or an infinity")
        sound = downmix(window)
        loudest = frame_powers(sound, rate).max(initial=loudest or 0)
        yield sound[middle] if keep_hum else sound[middle] - mains_hum(sound, rate, loudest, middle)
    if loudest is None:
        raise InputError(f"{path}: the sound is empty")


def _windows(pieces: Iterable[np.ndarray], size: int) -> Iterator[tuple[np.ndarray, slice]]:
    """Each block of `size` samples with the blocks on either side, and its place among them."""
    held, count, start = [], 0, 0
    for piece in chain(pieces, [None]):
        if piece is not None:
            held.append(piece)
            count += len(piece)
        while count >= start + (1 if piece is None else 2 * size):
            samples = np.concatenate(held)
            yield samples[: start + 2 * size], slice(start, start + size)
            held, count, start = [samples[start:]], count - start, size


def _channels(path: Path, rate: int) -> Iterator[np.ndarray]:
    """Consecutive runs of `(samples, channels)`."""
    with refusing(path, "sound"), open_media(path) as container:
        if not (stream := best_audio(container)):
            raise InputError(f"{path}: the file holds no sound, which is needed here")
        origin, end = _first_picture(path) if best_video(container) else None, 0
        for frame in _resampled(decode(container, stream, path), rate):
            samples = frame.to_ndarray().reshape(frame.samples, -1)
            origin = frame.time if origin is None else origin
            gap = round((frame.time - origin) * rate) - end
            gap = 0 if end and abs(gap) < _DRIFT * rate else gap
            for left in range(gap, 0, -rate):
                yield np.zeros((min(left, rate), samples.shape[1]), np.float32)
            yield samples[max(-gap, 0) :]
            end += max(gap + len(samples), 0)


def _first_picture(path: Path) -> float | None:
    with open_media(path) as container:
        return next((frame.time for frame in decode(container, best_video(container))), None)


def _resampled(frames: Iterable[Any], rate: int) -> Iterator[Any]:
    """With the first frame's channels. A broadcast may change those, and its rate, midway."""
    layout = None
    for (channels, *_), run in groupby(frames, lambda f: (f.layout.name, f.format.name, f.rate)):
        resampler = av.AudioResampler("flt", layout := layout or channels, rate, threads=1)
        for frame in chain(run, [None]):
            yield from resampler.resample(frame)
