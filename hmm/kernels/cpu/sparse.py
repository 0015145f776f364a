"""Forward-backward at a cost in proportion to the arcs, and with no limit on range.

Each number is a pair, mantissa · 2^exponent, with zero as an exponent of −∞. That is as safe
from underflow as logarithms, needs no exp or log for an arc, and keeps every digit of a state
that is thousands of nats behind the leader.
"""

import math
from typing import NamedTuple

import numpy as np

from hmm.kernels.cpu.layout import STRETCH, Results, Sequences, Strips, evidence, peak_evidence
from seqbatch.kernels.elementary import (
    exp_exponent,
    exp_mantissa,
    exponent_of,
    log,
    mantissa_of,
    power_of_two,
)
from seqbatch.kernels.lanewise import accumulate, full_like, largest, maximum, store_first, total
from seqbatch.kernels.simd import LANES, load, store, zero_like
from seqbatch.kernels.threads import borrowing_kernel, inline

MANTISSA, EXPONENT = 0, 1
LN2 = math.log(2)


class Arcs(NamedTuple):
    """`Strips` whose weights are pairs."""

    bounds: np.ndarray
    origin: np.ndarray
    weight: np.ndarray  # (strips, 2, LANES)


def as_pairs(log_weights: np.ndarray) -> np.ndarray:
    """exp(log_weights), with mantissas and exponents along a new second axis."""
    logs = log_weights.astype(np.float64)
    pairs = np.empty((len(logs), 2, *logs.shape[1:]), log_weights.dtype)
    with np.errstate(invalid="ignore", over="ignore"):  # where there is no arc
        pairs[:, EXPONENT] = whole = np.rint(logs / LN2)
        pairs[:, MANTISSA] = np.exp(np.fmin(np.fmax(logs - whole * LN2, -1), 1))
    return pairs


def as_arcs(strips: Strips) -> Arcs:
    return Arcs(strips.bounds, strips.origin, as_pairs(strips.log_weight))


@borrowing_kernel
def sum_paths(
    start: int,
    stop: int,
    sequences: Sequences,
    arriving: Arcs,
    leaving: Arcs,
    results: Results,
    filtered: np.ndarray,
    predicted: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Deal with the sequences that have no score yet, adding to the `counts` of `leaving`.

    `filtered` and `predicted` are `(2, rows + 1, columns)`, with a row a frame if smoothing. The
    spare row keeps strips that hang over a row of mantissas from reading an exponent.
    """
    for n in range(start, stop):
        if not math.isnan(results.scores[n]):
            continue
        model, length = n // sequences.batch, sequences.lengths[n]
        if length == 0:
            results.scores[n] = 0
            continue
        results.scores[n] = _filter(sequences, n, arriving, results, filtered, predicted)
        if results.posteriors.shape[0] > 0 and -math.inf < results.scores[n] < math.inf:
            _smooth(n, model, length, leaving, results, filtered, predicted, counts)


@inline
def _filter(
    sequences: Sequences,
    n: int,
    arcs: Arcs,
    results: Results,
    filtered: np.ndarray,
    predicted: np.ndarray,
) -> float:
    """Returns the log-likelihood, and leaves the last row's mantissas as plain numbers."""
    model, length = n // sequences.batch, sequences.lengths[n]
    states, blocks = sequences.emission.shape[2], filtered.shape[2] // LANES
    rows = -1 if results.posteriors.shape[0] > 0 else 1  # a mask: two rows may take turns
    zero, nothing = zero_like(filtered), full_like(filtered, -math.inf)
    octaves, lead = 0.0, total(zero)  # taken off all exponents so far; the highest that is left
    for t in range(length):
        peak = exp_exponent(full_like(filtered, peak_evidence(sequences, n, model, t)))
        octaves = octaves + lead + largest(peak)
        highest = nothing
        for block in range(blocks):
            column, index = block * LANES, model * blocks + block
            mantissa, exponent = full_like(filtered, 1), zero
            if t > 0:
                first, last = arcs.bounds[index], arcs.bounds[index + 1]
                mantissa, exponent = _arrive(filtered, (t - 1) & rows, arcs, first, last)
            store(predicted, (MANTISSA, t & rows, column), mantissa)
            store(predicted, (EXPONENT, t & rows, column), exponent)
            logs = evidence(sequences, n, model, t, column)
            whole = exp_exponent(logs)
            joint = mantissa * exp_mantissa(logs, whole)
            mantissa = mantissa_of(joint)
            exponent = maximum((exponent - lead) + (whole - peak) + exponent_of(joint), nothing)
            store(filtered, (MANTISSA, t & rows, column), mantissa)
            store(filtered, (EXPONENT, t & rows, column), exponent)
            highest = maximum(exponent, highest)
            if results.log_filtered.shape[0] > 0:
                logs = log(mantissa) + exponent * LN2
                store_first(results.log_filtered, (n, t, column), states - column, logs)
        lead = largest(highest)
        if largest(peak) == math.inf:
            return math.inf
    if lead == -math.inf:
        return -math.inf
    summed, row = zero, (length - 1) & rows
    for column in range(0, states, LANES):
        plain = power_of_two(load(filtered, (EXPONENT, row, column)) - lead)
        plain = plain * load(filtered, (MANTISSA, row, column))
        store(filtered, (MANTISSA, row, column), plain)
        summed = summed + plain
    return (octaves + lead) * LN2 + math.log(0.0 + total(summed))


@inline
def _arrive(filtered: np.ndarray, row: int, arcs: Arcs, first: int, last: int) -> tuple:
    """Σ filtered · weight over a block's strips, as a pair whose mantissa is at least ⅓."""
    top = full_like(filtered, -math.inf)
    for strip in range(first, last):
        exponent = load(filtered, (EXPONENT, row, arcs.origin[strip]))
        top = maximum(exponent + load(arcs.weight, (strip, EXPONENT, 0)), top)
    summed = zero_like(filtered)
    for strip in range(first, last):
        origin = arcs.origin[strip]
        exponent = load(filtered, (EXPONENT, row, origin)) + load(arcs.weight, (strip, EXPONENT, 0))
        mantissa = load(filtered, (MANTISSA, row, origin)) * load(arcs.weight, (strip, MANTISSA, 0))
        summed = summed + mantissa * power_of_two(exponent - top)
    return maximum(summed, 1 / 3), top


@inline
def _smooth(
    n: int,
    model: int,
    length: int,
    arcs: Arcs,
    results: Results,
    filtered: np.ndarray,
    predicted: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Each state hands its posterior back along its arcs, by their shares of its prediction.

    The posterior over the predicted mantissa takes that mantissa's place.
    """
    states, blocks = results.posteriors.shape[2], filtered.shape[2] // LANES
    weight, one = results.weights[n], full_like(filtered, 1)
    summed = zero_like(filtered)
    for column in range(0, states, LANES):
        summed = summed + load(filtered, (MANTISSA, length - 1, column))
    correction = one / total(summed)
    for t in range(length - 1, -1, -1):
        summed = zero_like(filtered)
        for block in range(blocks):
            column = block * LANES
            posterior = load(filtered, (MANTISSA, t, column)) * correction
            if t < length - 1:
                mantissa, exponent = posterior, load(filtered, (EXPONENT, t, column))
                posterior = zero_like(filtered)
                index = model * blocks + block
                for strip in range(arcs.bounds[index], arcs.bounds[index + 1]):
                    target = arcs.origin[strip]
                    octaves = exponent + load(arcs.weight, (strip, EXPONENT, 0))
                    share = power_of_two(octaves - load(predicted, (EXPONENT, t + 1, target)))
                    share = share * mantissa * load(arcs.weight, (strip, MANTISSA, 0))
                    flow = share * load(predicted, (MANTISSA, t + 1, target))
                    accumulate(counts, (strip, 0), flow * weight)
                    posterior = posterior + flow
            ratio = posterior * (one / load(predicted, (MANTISSA, t, column)))
            store(predicted, (MANTISSA, t, column), ratio)
            store_first(results.posteriors, (n, t, column), states - column, posterior * weight)
            summed = summed + posterior
        correction = one / total(summed) if t % STRETCH == 0 else one
