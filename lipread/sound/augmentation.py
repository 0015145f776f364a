"""Noisy copies of training clips. None of this noise is what `Noise` makes for a test."""

import math
from collections.abc import Sequence

import numpy as np

from lipread.sound.noise import Recordings, excerpt, mixed, shaped

_SNR = -8, 20  # decibels
_SPEEDS = 0.8, 1.6  # of the voices that talk over a clip
_OCTAVES = np.arange(5, 14)  # from 32 Hz to 8 kHz


def noisy_copy(
    sound: np.ndarray,
    others: Sequence[np.ndarray],
    recordings: Recordings | None,
    random: np.random.Generator,
) -> np.ndarray:
    """`sound` under coloured noise, one or two of the `others`' voices, or a recording."""
    if recordings and random.random() < 1 / 3:
        noise = recordings(len(sound), random)
    elif random.random() < 1 / 2:
        noise = _coloured(len(sound), random)
    else:
        noise = np.sum(
            [_voice(others, len(sound), random) for _ in range(random.integers(1, 3))], 0
        )
    return mixed(sound, noise, random.uniform(*_SNR))


def _coloured(samples: int, random: np.random.Generator) -> np.ndarray:
    """Its level takes a random walk from one octave to the next, mostly downward."""
    decibels = random.normal(random.uniform(-7, 1), 4, len(_OCTAVES)).cumsum()
    levels = 10 ** (decibels / 20)
    return shaped(lambda hertz: np.interp(hertz, 2.0**_OCTAVES, levels), samples, random)


def _voice(sounds: Sequence[np.ndarray], samples: int, random: np.random.Generator) -> np.ndarray:
    speed, sound = random.uniform(*_SPEEDS), sounds[int(random.integers(len(sounds)))]
    return played(excerpt(sound, math.ceil(samples * speed) + 1, random), speed)[:samples]


def played(sound: np.ndarray, speed: float) -> np.ndarray:
    """At another speed, which moves a voice's pitch and formants with it."""
    places = np.arange(0, len(sound), speed)
    return np.interp(places, np.arange(len(sound)), sound).astype(np.float32)
