"""The loudness of a sound, made the same whatever the microphone's gain."""

import numpy as np
from torch import Tensor

from lipread.sound.reading import RATE

_LOUDEST = 0.1  # the root mean square that the loudest 25 ms is brought to


def levelled(sound: np.ndarray, hiss: float) -> np.ndarray:
    """At one level whatever the gain, over a hiss so many decibels down that fills any silence."""
    sound = sound - sound.mean()
    powers = np.add.reduceat(sound**2, range(0, len(sound), RATE // 40)) / (RATE // 40)
    floor = np.random.default_rng(0).standard_normal(len(sound), np.float32) * 10 ** (-hiss / 20)
    return _LOUDEST * (sound / max(float(powers.max()) ** 0.5, 1e-12) + floor)


def loud_mean(cepstra: Tensor) -> Tensor:
    """The mean over frames, in which loud ones count for most, so that silence barely moves it."""
    return (cepstra * (2 * cepstra[..., :1]).softmax(-2)).sum(-2, keepdim=True)
