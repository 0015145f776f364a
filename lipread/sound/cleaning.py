"""Faults of wiring, undone: channels in opposite phase or dead, and hum from the mains."""

from functools import cache

import numpy as np

_FRAMES = 10  # a second: each holds whole cycles of 50 Hz, of 60 Hz, and of their harmonics
_HARMONICS = np.arange(1, 17)
_DEVIATIONS = np.linspace(-0.5, 0.5, 201)  # Hz from the mains' nominal frequency
_CHANCE = 1e-6  # that noise is as steady as a harmonic must be
_FAINT = 1e-4  # of the loudest frame's power; fainter hum does no harm, and is left
_RUMBLE = 1e-3  # likewise; the most that clean speech has at 50 or 60 Hz is a third of this


def downmix(channels: np.ndarray) -> np.ndarray:
    """`(samples, channels)` to one channel, by maximal-ratio combining.

    Each counts by its amplitude and is turned to agree with the strongest, so that equal channels
    give their mean, opposite ones do not cancel, and dead ones add no noise.
    """
    if channels.shape[1] == 1 or len(channels) == 1:
        return channels[:, 0]
    covariance = np.cov(channels.T)
    amplitudes = np.sqrt(covariance.diagonal()) + 1e-12
    signs = np.where(covariance[amplitudes.argmax()] < 0, -1, 1)
    signs *= signs[(amplitudes > amplitudes.max() / 2).argmax()]  # whichever of two is stronger
    return channels @ (signs * amplitudes / amplitudes.sum()).astype(np.float32)


def frame_powers(sound: np.ndarray, rate: int) -> np.ndarray:
    """Of each whole tenth of a second."""
    return _framed(sound, rate).var(1, np.float64)


def mains_hum(sound: np.ndarray, rate: int, loudest: float, part: slice) -> np.ndarray | float:
    """The hum in a `part` of up to three seconds of sound, or 0 if it is faint beside `loudest`.

    Hum is the harmonics of about 50 or 60 Hz that keep their amplitude and phase from frame to
    frame, as no voice does. They are fitted by least squares, in which quiet frames count most.
    """
    frames = _framed(sound, rate).astype(np.float64)
    recorded = (frames != 0).mean(1) > 0.9  # digital silence says nothing about the room
    if not recorded.any():
        return 0
    weights = recorded / (frames.var(1) + 1e-30)
    weights /= weights.sum()
    bins = np.outer([50 // _FRAMES, 60 // _FRAMES], _HARMONICS)
    spectra = np.fft.rfft(frames, norm="forward").T.take(bins, 0, mode="clip")
    # (mains, harmonic, deviation): each harmonic's mean once its drift in phase is undone.
    means = (_undrift()[..., : len(frames)] @ (spectra * weights)[..., None])[..., 0]
    powers = abs(means) ** 2
    coherence = powers / (abs(spectra) ** 2 @ weights + 1e-30)[..., None]
    # The coherence of Gaussian noise over n frames has the distribution Beta(1, n − 1).
    chances = (1 - coherence).clip(1e-9) ** (1 / (weights @ weights) - 1)
    # A word cut close has too few frames for that test, but no voice is as low as the fundamental.
    chances[:, 0] *= 2 * powers[:, 0] < _RUMBLE * loudest
    totals = 2 * (powers * (chances < _CHANCE)).sum(1)
    if totals.max() <= _FAINT * loudest:
        return 0

    mains, best = np.unravel_index(totals.argmax(), totals.shape)
    # Once hum is found, less will do to show its other harmonics.
    steady = (chances[mains, :, best] < _CHANCE**0.5) | (coherence[mains, :, best] > 0.8)
    drifts = _HARMONICS[steady] * _DEVIATIONS[best]
    amplitudes = 2 * means[mains, steady, best] / np.sinc(drifts / _FRAMES)
    seconds = np.arange(len(sound))[part, None] / rate
    phases = 2 * np.pi * seconds * (_FRAMES * bins[mains, steady] + drifts) + np.angle(amplitudes)
    silent = (sound == 0) & (np.roll(sound, 1) == 0)
    return (np.cos(phases) @ abs(amplitudes) * ~silent[part]).astype(np.float32)


def _framed(sound: np.ndarray, rate: int) -> np.ndarray:
    size = rate // _FRAMES
    return sound[: len(sound) // size * size].reshape(-1, size)


@cache
def _undrift() -> np.ndarray:
    """`(harmonic, deviation, frame)`: the turn that undoes the drift up to a frame's middle."""
    middles = (np.arange(3 * _FRAMES) + 0.5) / _FRAMES
    return np.exp(-2j * np.pi * np.outer(_HARMONICS, _DEVIATIONS)[..., None] * middles)
