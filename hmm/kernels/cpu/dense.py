"""Forward-backward in scaled arithmetic, for chains whose states are well connected.

Underflow is harmless as long as every state stays likely enough to come next: whatever was lost
is then far below rounding. The forward pass checks this at each frame, and leaves the sequences
that fail to the sparse kernel, which has no limit on range.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hmm.kernels.cpu.layout import STRETCH, Results, Sequences, evidence, peak_evidence
from seqbatch.kernels.elementary import (
    exp_exponent,
    exp_mantissa,
    log,
    power_of_two,
)
from seqbatch.kernels.lanewise import (
    accumulate,
    broadcast,
    full_like,
    largest,
    minimum,
    smallest,
    store_first,
    total,
)
from seqbatch.kernels.simd import LANES, load, store, zero_like
from seqbatch.kernels.threads import borrowing_kernel, inline


class Matrices(NamedTuple):
    """Transition weights, divided by the largest of each model, from `cut_into_columns`."""

    forward: np.ndarray  # padded with ones, so that the spare lanes pass the check
    backward: np.ndarray  # transposed
    log_scale: np.ndarray  # (M,)
    least: float  # the lowest predicted probability that is safe


@borrowing_kernel
def sum_paths(
    start: int,
    stop: int,
    sequences: Sequences,
    matrices: Matrices,
    results: Results,
    filtered: np.ndarray,
    predicted: np.ndarray,
    pairs: np.ndarray,
) -> None:
    """`filtered` and `predicted` are working space, with a row a frame if smoothing.

    Adds the transition counts, divided by the transition weights, to `pairs[model − first]`.
    """
    for n in range(start, stop):
        model, length = n // sequences.batch, sequences.lengths[n]
        results.scores[n] = _filter(sequences, n, matrices, results, filtered, predicted)
        if results.posteriors.shape[0] > 0 and length > 0 and not math.isnan(results.scores[n]):
            slot = model - start // sequences.batch
            _smooth(n, model, length, matrices.backward, results, filtered, predicted, pairs, slot)


@inline
def _filter(
    sequences: Sequences,
    n: int,
    matrices: Matrices,
    results: Results,
    filtered: np.ndarray,
    predicted: np.ndarray,
) -> float:
    """predicted[t] = filtered[t − 1] A, and filtered[t] ∝ predicted[t] · exp(evidence).

    Returns the log-likelihood, or NaN if scaling is not safe for this sequence.
    """
    model, length = n // sequences.batch, sequences.lengths[n]
    states, width = sequences.emission.shape[2], filtered.shape[1]
    rows = -1 if results.posteriors.shape[0] > 0 else 1  # a mask: two rows may take turns
    zero, one = zero_like(filtered), full_like(filtered, 1)
    score, scale, mass = 0.0, 1.0, largest(one)
    for t in range(length):
        peak = peak_evidence(sequences, n, model, t)
        lowest, summed = one, zero
        for column in range(0, width, LANES):
            ahead = one
            if t > 0:
                ahead = _times(filtered, (t - 1) & rows, matrices.forward, model, column, states)
            store(predicted, (t & rows, column), ahead)
            ahead = ahead / mass
            logs = evidence(sequences, n, model, t, column) - peak
            whole = exp_exponent(logs)
            joint = ahead * (exp_mantissa(logs, whole) * power_of_two(whole))
            store(filtered, (t & rows, column), joint)
            lowest, summed = minimum(ahead, lowest), summed + joint
            if results.log_filtered.shape[0] > 0:
                logs = logs + log(ahead)
                store_first(results.log_filtered, (n, t, column), states - column, logs)
        if smallest(lowest) < matrices.least or not -math.inf < peak < math.inf:
            return math.nan
        mass = total(summed)
        score, scale = score + peak + (matrices.log_scale[model] if t > 0 else 0), scale * mass
        if not 1e-150 < scale < 1e150:  # one logarithm serves many frames
            score, scale = score + math.log(scale), 1.0
    return score + math.log(scale)


@inline
def _smooth(
    n: int,
    model: int,
    length: int,
    backward: np.ndarray,
    results: Results,
    filtered: np.ndarray,
    ratios: np.ndarray,
    pairs: np.ndarray,
    slot: int,
) -> None:
    """γ[t] = filtered[t] · A ratio[t + 1], where ratio = γ / predicted takes predicted's place."""
    states, width = results.posteriors.shape[2], filtered.shape[1]
    weight, zero = results.weights[n], zero_like(filtered)
    summed = zero
    for column in range(0, width, LANES):
        summed = summed + load(filtered, (length - 1, column))
    for stop in range(length, 0, -STRETCH):
        start = stop - STRETCH if stop > STRETCH else 0
        correction = full_like(filtered, 1) / total(summed)
        for t in range(stop - 1, start - 1, -1):
            summed = zero
            for column in range(0, width, LANES):
                posterior = load(filtered, (t, column)) * correction
                ratio = posterior / load(ratios, (t, column))
                if t < length - 1:
                    behind = _times(ratios, t + 1, backward, model, column, states)
                    posterior, ratio = posterior * behind, ratio * behind
                store(ratios, (t, column), ratio)
                store_first(results.posteriors, (n, t, column), states - column, posterior * weight)
                summed = summed + posterior
            correction = full_like(filtered, 1)
        for column in range(0, width, LANES):
            for i in range(0, states, 4):
                first = second = third = fourth = zero
                for t in range(start if start > 0 else 1, stop):
                    ratio = load(ratios, (t, column))
                    first = first + broadcast(filtered, (t - 1, i)) * ratio
                    second = second + broadcast(filtered, (t - 1, i + 1)) * ratio
                    third = third + broadcast(filtered, (t - 1, i + 2)) * ratio
                    fourth = fourth + broadcast(filtered, (t - 1, i + 3)) * ratio
                accumulate(pairs, (slot, i, column), first * weight)
                accumulate(pairs, (slot, i + 1, column), second * weight)
                accumulate(pairs, (slot, i + 2, column), third * weight)
                accumulate(pairs, (slot, i + 3, column), fourth * weight)


@inline
def _times(
    rows: np.ndarray, t: int, matrices: np.ndarray, model: int, column: int, states: int
) -> Any:
    """A block of `rows[t] @ matrices[model]`, in four sums that do not wait for each other."""
    block = column // LANES
    first = second = third = fourth = zero_like(rows)
    for i in range(0, states, 4):
        first = first + broadcast(rows, (t, i)) * load(matrices, (model, block, i, 0))
        second = second + broadcast(rows, (t, i + 1)) * load(matrices, (model, block, i + 1, 0))
        third = third + broadcast(rows, (t, i + 2)) * load(matrices, (model, block, i + 2, 0))
        fourth = fourth + broadcast(rows, (t, i + 3)) * load(matrices, (model, block, i + 3, 0))
    return (first + second) + (third + fourth)
