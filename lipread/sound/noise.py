"""Noise at a stated signal-to-noise ratio."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lipread.common.settings import digest_of
from lipread.common.storage import content_digest
from lipread.errors import InputError
from lipread.media import SOUND_SUFFIXES, VIDEO_SUFFIXES
from lipread.sound.reading import RATE, read_sound

MAX_SECONDS = 3600  # of all the recordings of one source
_MOST_DECIBELS = 100


def mixed(sound: np.ndarray, noise: np.ndarray, snr: float) -> np.ndarray:
    """sound + g · noise, with 10 log₁₀(var sound / var g · noise) = `snr` over the whole clip."""
    gain = 10 ** (-snr / 20) * sound.std() / max(noise.std(), 1e-12)
    return (sound + gain * noise).astype(np.float32)


def shaped(
    amplitude: Callable[[np.ndarray], np.ndarray], samples: int, random: np.random.Generator
) -> np.ndarray:
    """Gaussian noise whose spectrum has this amplitude at each frequency in Hz."""
    size = 1 << samples.bit_length()
    spectrum = np.fft.rfft(random.standard_normal(size, np.float32))
    return np.fft.irfft(spectrum * amplitude(np.fft.rfftfreq(size, 1 / RATE)))[:samples]


def car(samples: int, random: np.random.Generator) -> np.ndarray:
    """A synthetic rumble: an engine's hum, and road noise falling 6 dB an octave above 150 Hz."""
    road = shaped(lambda hz: hz / np.hypot(hz, 30) / np.hypot(hz, 150), samples, random)
    seconds, orders = np.arange(samples) / RATE, np.arange(1, 7)[:, None]
    turns = random.uniform(30, 60) * seconds * (1 + random.uniform(-0.01, 0.01) * seconds)
    engine = (np.sin(math.tau * (orders * turns + random.random(orders.shape))) / orders).sum(0)
    bumps = 1 + 0.3 * np.sin(math.tau * (random.uniform(0.3, 1.5) * seconds + random.random()))
    return bumps * road / max(road.std(), 1e-12) + 0.4 * engine


class Recordings:
    """A sound file or a video, or all of those under a folder."""

    def __init__(self, source: str | Path) -> None:
        path = Path(source).expanduser()
        suffixes = SOUND_SUFFIXES | VIDEO_SUFFIXES
        inside = sorted(file for file in path.rglob("[!.]*") if file.suffix.lower() in suffixes)
        if path.is_dir() and not inside:
            raise InputError(f"{path}: the folder holds no recordings")
        self.digests, self.sounds = [], []
        for file in inside or [path]:
            self.sounds.append(read_sound(file, limit=MAX_SECONDS, keep_hum=True))
            self.digests.append(content_digest([file]))
            if not self.sounds[-1].std():
                raise InputError(f"{file}: the recording is silent, so it cannot serve as noise")
            if sum(map(len, self.sounds)) > MAX_SECONDS * RATE:
                raise InputError(f"{path}: more noise than the limit, {MAX_SECONDS} s")

    def __call__(self, samples: int, random: np.random.Generator) -> np.ndarray:
        return excerpt(self.sounds[random.integers(len(self.sounds))], samples, random)


def excerpt(sound: np.ndarray, samples: int, random: np.random.Generator) -> np.ndarray:
    """A random stretch, looped if need be. It is never all digital silence, unless `sound` is."""
    places = np.arange(samples)
    stretch = sound[(random.integers(len(sound)) + places) % len(sound)]
    if stretch.any():
        return stretch
    return sound[(np.abs(sound).argmax() - samples // 2 + places) % len(sound)]


@dataclass(frozen=True)
class Noise:
    """A test condition. A clip gets the same noise at every level and in any company."""

    source: str  # "car", or the path of `Recordings`
    snr: float  # in decibels
    seed: int = 0

    def __post_init__(self) -> None:
        if not abs(self.snr) <= _MOST_DECIBELS:
            raise InputError(f"the signal-to-noise ratio must be within ±{_MOST_DECIBELS} dB")
        self.recordings  # noqa: B018 - a bad source is refused before any work

    @cached_property
    def recordings(self) -> Recordings | None:
        return None if self.source == "car" else Recordings(self.source)

    @property
    def facts(self) -> dict[str, Any]:
        return asdict(self) | {"synthetic": not self.recordings}

    def added(self, sound: np.ndarray, key: str) -> np.ndarray:
        """`key` names the clip."""
        random = np.random.default_rng(int(digest_of([self.seed, key]), 16))
        return mixed(sound, (self.recordings or car)(len(sound), random), self.snr)
