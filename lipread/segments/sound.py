"""Segments of sound, parted by its silences or by the rests of a mouth."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.segments.base import MAX_SECONDS, Segment, Segmenter, Source, Span, WholeSegmenter
from lipread.segments.mouths import MouthSegmenter, MouthSource
from lipread.segments.pauses import WORDS, Levels, Pauses, PauseSegmenter
from lipread.sound.htk import HTK_SUFFIXES, read_htk
from lipread.sound.reading import RATE

_FRAME = RATE // 50  # samples
_AROUND = 0.15  # seconds that are cut out with speech, for its faint ends
_SPEECH = 6  # decibels above the noise
_BANDS = np.unique(np.geomspace(2, _FRAME // 4, 32).astype(int))  # up to 4 kHz, as on a telephone


class Samples:
    """The last minute or so of a sound."""

    def __init__(self) -> None:
        self.samples, self.count = np.empty(0, np.float32), 0

    def add(self, block: np.ndarray) -> None:
        self.samples = np.concatenate([self.samples[-(MAX_SECONDS + 10) * RATE :], block])
        self.count += len(block)

    def between(self, start: float, end: float) -> np.ndarray:
        dropped = self.count - len(self.samples)
        first, stop = (round(min(t * RATE, self.count)) - dropped for t in (max(start, 0), end))
        return self.samples[max(first, 0) : max(stop, 0)].copy()

    def segment(self, start: float, end: float, around: float = 0) -> Segment:
        x = self.between(start - around, end + around)
        x = x if len(x) else np.zeros(_FRAME, np.float32)
        power = (abs(np.fft.rfft(_framed(x) * np.hanning(_FRAME))) ** 2).mean(0)
        bands = np.add.reduceat(power, _BANDS)[:-1]
        signature = torch.from_numpy(np.log(bands / (bands.sum() + 1e-30) + 1e-5)).float()
        return Segment(torch.from_numpy(x), torch.arange(len(x)) / RATE, (start, end), signature)


class SoundSegmenter(PauseSegmenter):
    """Takes blocks of samples. A steady noise is not speech."""

    warm_up = 10.0

    def __init__(self, pauses: Pauses) -> None:
        super().__init__(pauses)
        self.samples, self.frames_seen = Samples(), 0
        self.decibels: list[float] = []

    def push(self, piece: np.ndarray) -> list[Span]:
        self.samples.add(piece)
        frames = _framed(self.samples.between(self.frames_seen * _FRAME / RATE, math.inf))
        numbers = range(self.frames_seen, max(self.samples.count // _FRAME, 1))
        self.decibels += (10 * np.log10(frames.var(1, ddof=1) + 1e-12))[: len(numbers)].tolist()
        self.frames_seen += len(numbers)
        return self.extend([number * _FRAME / RATE for number in numbers])

    def cut(self, start: float, end: float) -> Segment:
        frames = self.frames(start, end)
        start, end = self.times[frames.start], self.times[frames.stop - 1] + _FRAME / RATE
        return self.samples.segment(start, end, _AROUND)

    def levels(self, final: bool) -> Levels:
        undecided = bisect_right(self.times, self.decided)
        first = min(undecided, bisect_left(self.times, self.now - self.warm_up))
        levels = np.array(self.decibels[first:])
        levels -= np.quantile(levels, 0.1)
        low, high = max(_SPEECH / 2, levels.max() - 30), max(_SPEECH, levels.max() - 20)
        # How loud speech is tells only of the microphone, so every word has about the same peak.
        levels = levels[undecided - first :].clip(max=1.01 * high)
        return Levels(np.array(self.times[undecided:]), levels, float(low), float(high))

    def forget(self, frames: int) -> None:
        del self.decibels[:frames]


class SoundSource(Source):
    """Samples of a sound file or a video. With `htk`, such a file's features are one segment."""

    kind = "sound"

    def __init__(self, pauses: Pauses = WORDS, htk: bool = False) -> None:
        self.pauses, self.htk = pauses, htk

    @property
    def recipe(self) -> dict[str, Any]:
        return {"pauses": self.pauses}

    def segmenter(self, clip: Clip | None = None) -> Segmenter:
        if clip is None:
            raise InputError("this model needs sound, so it cannot read frames alone")
        return WholeSegmenter() if self._is_htk(clip) else SoundSegmenter(self.pauses)

    def read(self, clip: Clip) -> Iterable[np.ndarray | Segment]:
        if not (clip.sound and self._is_htk(clip)):
            return clip.stream_sound()
        if clip.noise:
            raise InputError(f"{clip.sound}: noise can be added only to a waveform")
        x, period = read_htk(clip.sound)
        return [Segment.of(torch.from_numpy(x), torch.arange(len(x)) * period)]

    def _is_htk(self, clip: Clip) -> bool:
        return bool(self.htk and clip.sound and clip.sound.suffix.lower() in HTK_SUFFIXES)


class AudioVisualSource(MouthSource):
    """A mouth's segments, each with the sound of the same time. No noise hides their pauses."""

    def __init__(self, lips: MouthSource) -> None:
        vars(self).update(vars(lips))

    def segmenter(self, clip: Clip | None = None) -> MouthSegmenter:
        if clip is None:
            raise InputError("this model needs sound, so it cannot read frames alone")
        return _AudioVisualSegmenter(self, clip.stream_sound())


class _AudioVisualSegmenter(MouthSegmenter):
    def __init__(self, source: MouthSource, blocks: Iterator[np.ndarray]) -> None:
        super().__init__(source.mouths.stream(), source.size, source.pauses)
        self.blocks, self.samples = blocks, Samples()

    def extend(self, times: list[float]) -> list[Span]:
        while self.samples.count < (self.pushed + 2) * RATE:
            if (block := next(self.blocks, None)) is None:
                break
            self.samples.add(block)
        return super().extend(times)

    def cut(self, start: float, end: float) -> Segment:
        segment = super().cut(start, end)
        start, end = segment.bounds
        return replace(segment, sound=self.samples.segment(start, end + 2 * (end == self.now)))


def _framed(sound: np.ndarray) -> np.ndarray:
    """Whole frames, and at least one."""
    sound = np.pad(sound, (0, max(_FRAME - len(sound), 0)))
    return sound[: len(sound) // _FRAME * _FRAME].reshape(-1, _FRAME)
