"""Forward-backward for many short sequences of a small model, with a sequence in each lane.

The arithmetic is `sparse`'s, and the layout `batch_simd`'s.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hmm.kernels.cpu.batch_simd import gather
from hmm.kernels.cpu.layout import Results, Sequences
from hmm.kernels.cpu.sparse import EXPONENT, LN2, MANTISSA
from seqbatch.kernels.elementary import (
    exp_exponent,
    exp_mantissa,
    exponent_of,
    mantissa_of,
    power_of_two,
)
from seqbatch.kernels.lanewise import (
    accumulate,
    broadcast,
    full_like,
    maximum,
    store_first,
    transpose,
    where_greater,
)
from seqbatch.kernels.simd import LANES, load, store, zero_like
from seqbatch.kernels.threads import borrowing_kernel, inline

MOST_FRAMES = 256  # beyond which the posteriors' rounding drift would need correcting


class Band(NamedTuple):
    """Transitions as pairs. Every arc moves on by `least` to `most` states."""

    weight: np.ndarray  # (M, 2, S, S)
    least: int
    most: int


class Space(NamedTuple):
    values: np.ndarray  # (T · S, LANES): the evidence, and later the posteriors
    filtered: np.ndarray  # (2, T · S, LANES)
    predicted: np.ndarray
    lengths: np.ndarray  # (1, LANES)
    last: np.ndarray  # (2, LANES): the last frame's sum as a pair; then weight / its mantissa
    octaves: np.ndarray  # (1, LANES), float64: taken off the exponents


@borrowing_kernel
def sum_paths(
    start: int,
    stop: int,
    sequences: Sequences,
    band: Band,
    results: Results,
    space: Space,
    counts: np.ndarray,
) -> None:
    """Adds the transition counts to `counts[model − the first model]`, `(S, S, LANES)`."""
    states, first = sequences.emission.shape[2], start
    while first < stop:
        model = first // sequences.batch
        count = min(LANES, min(stop, (model + 1) * sequences.batch) - first)
        frames = gather(sequences, first, count, model, space.values, space.lengths, results.scores)
        _filter(frames, states, model, band, space)
        for lane in range(count):
            n, mass = first + lane, space.last[MANTISSA, lane]
            if sequences.lengths[n] > 0 and results.scores[n] == 0:
                octaves = space.octaves[0, lane] + space.last[EXPONENT, lane]
                results.scores[n] = octaves * LN2 + math.log(mass) if mass > 0 else -math.inf
            if results.weights.size:
                space.last[MANTISSA, lane] = results.weights[n] / mass if mass > 0 else 0
        if results.weights.size:
            _smooth(frames, states, model, band, space, counts, model - start // sequences.batch)
            for row in range(0, frames * states, LANES):
                transpose(space.values, (row, 0))
                for lane in range(count):
                    block, left = load(space.values, (row + lane, 0)), frames * states - row
                    store_first(results.posteriors, (first + lane, 0, row), left, block)
        first += count


@inline
def _filter(frames: int, states: int, model: int, band: Band, space: Space) -> None:
    values, filtered, lengths = space.values, space.filtered, load(space.lengths, (0, 0))
    zero, nothing = zero_like(values), full_like(values, -math.inf)
    store(space.octaves, (0, 0), zero_like(space.octaves))
    lead = mass = last_lead = zero
    for t in range(frames):
        now, peak, highest = t * states, nothing, nothing
        for j in range(states):
            peak = maximum(load(values, (now + j, 0)), peak)
        peak = exp_exponent(peak)
        accumulate(space.octaves, (0, 0), where_greater(lengths, t, lead + peak, zero))
        for j in range(states):
            mantissa, exponent = full_like(values, 1), zero
            if t > 0:
                low, high = max(0, j - band.most), min(states, j - band.least + 1)
                mantissa, exponent = zero, nothing
                for i in range(low, high):
                    octaves = load(filtered, (EXPONENT, now - states + i, 0))
                    exponent = maximum(
                        octaves + broadcast(band.weight, (model, EXPONENT, i, j)), exponent
                    )
                for i in range(low, high):
                    mantissa = mantissa + _along(
                        filtered, now - states + i, band, model, i, j, exponent
                    )
                mantissa = maximum(mantissa, 1 / 3)
            store(space.predicted, (MANTISSA, now + j, 0), mantissa)
            store(space.predicted, (EXPONENT, now + j, 0), exponent)
            logs = load(values, (now + j, 0))
            whole = exp_exponent(logs)
            joint = mantissa * exp_mantissa(logs, whole)
            exponent = maximum((exponent - lead) + (whole - peak) + exponent_of(joint), nothing)
            store(filtered, (MANTISSA, now + j, 0), mantissa_of(joint))
            store(filtered, (EXPONENT, now + j, 0), exponent)
            highest = maximum(exponent, highest)
        lead, summed = highest, zero
        for row in range(now, now + states):
            summed = summed + _plain(filtered, row, lead)
        mass = where_greater(lengths, t, summed, mass)
        last_lead = where_greater(lengths, t, lead, last_lead)
    store(space.last, (MANTISSA, 0), mass)
    store(space.last, (EXPONENT, 0), last_lead)


@inline
def _smooth(
    frames: int, states: int, model: int, band: Band, space: Space, counts: np.ndarray, slot: int
) -> None:
    filtered, predicted, lengths = space.filtered, space.predicted, load(space.lengths, (0, 0))
    zero, scale, lead = (
        zero_like(filtered),
        load(space.last, (MANTISSA, 0)),
        load(space.last, (EXPONENT, 0)),
    )
    for t in range(frames - 1, -1, -1):
        for i in range(states):
            row, flows = t * states + i, zero
            high = min(states, i + band.most + 1) if t < frames - 1 else 0
            for j in range(max(0, i + band.least), high):
                there = (t + 1) * states + j
                share = _along(
                    filtered, row, band, model, i, j, load(predicted, (EXPONENT, there, 0))
                )
                flow = share * load(predicted, (MANTISSA, there, 0))
                accumulate(counts, (slot, i, j, 0), flow)
                flows = flows + flow
            if_last = where_greater(lengths, t, _plain(filtered, row, lead) * scale, zero)
            posterior = where_greater(lengths, t + 1, flows, if_last)
            store(space.values, (row, 0), posterior)
            store(predicted, (MANTISSA, row, 0), posterior / load(predicted, (MANTISSA, row, 0)))


@inline
def _along(
    filtered: np.ndarray, row: int, band: Band, model: int, i: int, j: int, unit: Any
) -> Any:
    """filtered[row] · weight[i, j], as a multiple of 2^unit."""
    exponent = load(filtered, (EXPONENT, row, 0)) + broadcast(band.weight, (model, EXPONENT, i, j))
    mantissa = load(filtered, (MANTISSA, row, 0)) * broadcast(band.weight, (model, MANTISSA, i, j))
    return mantissa * power_of_two(exponent - unit)


@inline
def _plain(filtered: np.ndarray, row: int, unit: Any) -> Any:
    return load(filtered, (MANTISSA, row, 0)) * power_of_two(
        load(filtered, (EXPONENT, row, 0)) - unit
    )
