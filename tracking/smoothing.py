"""The temporal term, solved for a whole clip at once."""

import numpy as np

_STIFFNESS = 0.022  # seconds; lips move more slowly than this, and a tracker's noise does not


def smooth(
    values: np.ndarray, times: np.ndarray, weights: np.ndarray, stiffness: float = _STIFFNESS
) -> np.ndarray:
    """The v that minimises Σ weight ‖v − value‖² + Σ ‖stiffness² v″‖².

    v″ is the second difference over the true `times`. `values` is (frames, features).
    """
    from scipy.linalg import solveh_banded  # slow to import

    if len(times) < 3:
        return values
    gaps = np.diff(times).clip(min=stiffness / 20)  # the bound keeps the system well conditioned
    before, after = gaps[:-1], gaps[1:]
    stencil = 2 * stiffness**2 / (before + after) * [1 / before, -1 / before - 1 / after, 1 / after]
    bands = np.zeros((3, len(times)))  # the diagonal, and the two below it
    bands[0] = weights
    for row in range(3):
        for column in range(row + 1):
            bands[row - column, column : column + len(before)] += stencil[row] * stencil[column]
    return solveh_banded(bands, weights[:, None] * values, lower=True)


def bridge(values: np.ndarray, times: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Replace the frames that are not `known` by straight lines between those that are."""
    index = np.flatnonzero(known)
    position = np.interp(times, times[index], np.arange(len(index)))
    earlier, later = index[np.floor(position).astype(int)], index[np.ceil(position).astype(int)]
    return values[earlier] + (position % 1)[:, None] * (values[later] - values[earlier])
