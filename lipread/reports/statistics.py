"""Intervals and tests that allow for one speaker's clips going right or wrong together."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

_NORMAL = special.ndtri(0.975)


def interval(speakers: Sequence[tuple[int, int]]) -> list[float] | None:
    """The 95% interval of a share, from each speaker's (count, clips).

    It is Wilson's, for as many independent clips as the spread between speakers is worth.
    """
    if not speakers:
        return None
    counts, clips = np.array(speakers, float).T
    share, size = counts.sum() / clips.sum(), clips.sum()
    if spread := margin(counts, clips):
        size = min(size, share * (1 - share) * (_NORMAL / spread) ** 2)
    pull = _NORMAL**2 / size
    half = _NORMAL * math.sqrt(share * (1 - share) / size + pull / (4 * size))
    return [float(np.clip((share + pull / 2 + side * half) / (1 + pull), 0, 1)) for side in (-1, 1)]


def rate_interval(groups: Sequence[tuple[int, int]]) -> list[float]:
    """`interval` for (errors, words), whose ratio can pass one where words are inserted."""
    errors, words = np.array(groups, float).T
    rate, half = float(errors.sum() / words.sum()), margin(errors, words)
    if rate > 1 or (rate == 1 and half):
        return [max(0.0, rate - half), rate + half]
    return interval(groups) or []


def margin(totals: np.ndarray, sizes: np.ndarray) -> float:
    """Half the 95% interval of Σ totals / Σ sizes over independent groups; 0 for one group."""
    groups = len(totals)
    if groups < 2:
        return 0.0
    residuals = totals - sizes * totals.sum() / sizes.sum()
    error = math.sqrt((residuals**2).sum() * groups / (groups - 1)) / sizes.sum()
    return float(special.stdtrit(groups - 1, 0.975) * error)


def mcnemar(first_only: int, second_only: int) -> float:
    """The exact two-sided p-value, from the clips that only one of two systems gets right."""
    return min(
        1.0, 2 * float(special.bdtr(min(first_only, second_only), first_only + second_only, 0.5))
    )


def sign_flips(gains: Sequence[int]) -> float:
    """The exact two-sided p-value of a total gain, if each group's gain could as well be a loss."""
    sizes = [abs(gain) for gain in gains]
    chances = np.zeros(sum(sizes) + 1)  # of each sum of the gains that stay positive
    chances[0] = 1
    for size in sizes:
        chances = (chances + np.roll(chances, size)) / 2
    totals = 2 * np.arange(len(chances)) - sum(sizes)
    return min(1.0, float(chances[abs(totals) >= abs(sum(gains))].sum()))
