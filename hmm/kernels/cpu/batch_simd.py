"""Viterbi for many sequences of a small model, with a sequence in each lane.

One sequence of a few states leaves most lanes empty, and each step waiting for the last.
"""

import math

import numpy as np

from hmm.kernels.cpu.layout import Sequences
from seqbatch.kernels.lanewise import (
    accumulate,
    broadcast,
    full_like,
    largest,
    load_first,
    maximum,
    minimum,
    transpose,
    where_greater,
)
from seqbatch.kernels.simd import LANES, load, store, zero_like
from seqbatch.kernels.threads import borrowing_kernel, inline


@borrowing_kernel
def viterbi(
    start: int,
    stop: int,
    sequences: Sequences,
    transition: np.ndarray,
    scores: np.ndarray,
    paths: np.ndarray,
    best: np.ndarray,
    pointers: np.ndarray,
    lengths: np.ndarray,
    totals: np.ndarray,
) -> None:
    """`best` and `pointers` have row t · S + j for state j at frame t, rounded up to `LANES`.

    `lengths` and `totals`, the latter in float64, are one row each.
    """
    states, first = sequences.emission.shape[2], start
    while first < stop:
        model = first // sequences.batch
        count = min(LANES, min(stop, (model + 1) * sequences.batch) - first)
        frames = gather(sequences, first, count, model, best, lengths, scores)
        _recur(frames, states, transition, model, best, pointers, lengths, totals)
        for lane in range(count):
            n, last = first + lane, sequences.lengths[first + lane] - 1
            if last >= 0 and scores[n] == 0:
                state = 0
                for j in range(1, states):
                    if best[last * states + j, lane] > best[last * states + state, lane]:
                        state = j
                top = best[last * states + state, lane]
                scores[n] = totals[0, lane] + top if top > -math.inf else -math.inf
                paths[n, last] = state if top > -math.inf else -1
        for t in range(frames - 1, 0, -1):
            for lane in range(count):
                # Unsigned indices spare Numba's test for negative ones.
                row, now = np.uintp(first + lane), np.uintp(t)
                if paths[row, now] >= 0:
                    came_from = pointers[np.uintp(t * states + paths[row, now]), np.uintp(lane)]
                    paths[row, np.uintp(t - 1)] = came_from
        first += count


@inline
def gather(
    sequences: Sequences,
    first: int,
    count: int,
    model: int,
    best: np.ndarray,
    lengths: np.ndarray,
    scores: np.ndarray,
) -> int:
    """Put each sequence's evidence in its lane, and return the longest length.

    Scores become 0, or +∞ for sequences with a NaN or +∞.
    """
    states, frames = sequences.emission.shape[2], 0
    store(lengths, (0, 0), zero_like(lengths))
    for lane in range(count):
        n = first + lane
        lengths[0, lane], frames = sequences.lengths[n], max(frames, sequences.lengths[n])
        size, worst = sequences.lengths[n] * states, zero_like(best)
        for row in range(0, size, LANES):
            logs = load_first(sequences.emission, (n, 0, row), size - row, 0)
            store(best, (row + lane, 0), logs)
            worst = maximum(minimum(logs, math.inf), worst)
        scores[n] = math.inf if largest(worst) == math.inf else 0
    for row in range(0, frames * states, LANES):
        transpose(best, (row, 0))
    for lane in range(count):
        last = sequences.lengths[first + lane] - 1
        for j in range(states if last >= 0 else 0):
            best[j, lane] += sequences.initial[model, j]
            best[last * states + j, lane] += sequences.final[model, j]
    return frames


@inline
def _recur(
    frames: int,
    states: int,
    transition: np.ndarray,
    model: int,
    best: np.ndarray,
    pointers: np.ndarray,
    lengths: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Each step takes the leader's score off, to keep digits, and adds it to `totals`."""
    zero, nothing = zero_like(best), full_like(best, -math.inf)
    store(totals, (0, 0), zero_like(totals))
    for t in range(1, frames):
        lead, before = nothing, (t - 1) * states
        for i in range(states):
            lead = maximum(load(best, (before + i, 0)), lead)
        accumulate(totals, (0, 0), where_greater(load(lengths, (0, 0)), t, lead, zero))
        for j in range(states):
            top, pointer, source = nothing, zero, zero
            for i in range(states):
                option = load(best, (before + i, 0)) + broadcast(transition, (model, i, j))
                pointer = where_greater(option, top, source, pointer)
                top, source = maximum(option, top), source + 1
            row = t * states + j
            store(best, (row, 0), (top - lead) + load(best, (row, 0)))
            store(pointers, (row, 0), pointer)
