"""Single paths: the best one, and one drawn at random."""

import math

import numpy as np

from hmm.kernels.cpu.layout import Sequences, Strips, evidence
from seqbatch.kernels.lanewise import broadcast, full_like, largest, maximum, total, where_greater
from seqbatch.kernels.simd import LANES, load, store, zero_like
from seqbatch.kernels.threads import borrowing_kernel


@borrowing_kernel
def viterbi(
    start: int,
    stop: int,
    sequences: Sequences,
    transition: np.ndarray,
    columns: np.ndarray,
    strips: Strips,
    scores: np.ndarray,
    paths: np.ndarray,
    best: np.ndarray,
    pointers: np.ndarray,
) -> None:
    """The transitions come as `columns`, or as `strips` if `columns` is empty.

    `best` is two rows of working space. `pointers[t, j]` is the state before j, or for strips, the
    origin of the strip that led to j.
    """
    states, blocks = sequences.emission.shape[2], pointers.shape[1] // LANES
    dense = columns.shape[0] > 0
    zero, nothing = zero_like(best), full_like(best, -math.inf)
    for n in range(start, stop):
        model, length = n // sequences.batch, sequences.lengths[n]
        lead, worst = total(zero), zero  # the leader's score is taken off to keep digits
        for t in range(length):
            before, highest = (t - 1) & 1, nothing
            for block in range(blocks):
                top, pointer = zero if t == 0 else nothing, zero
                if t > 0 and dense:
                    source = zero
                    for i in range(states):
                        option = broadcast(best, (before, i))
                        option = option + load(columns, (model, block, i, 0))
                        pointer = where_greater(option, top, source, pointer)
                        top, source = maximum(option, top), source + 1
                elif t > 0:
                    index = model * blocks + block
                    for strip in range(strips.bounds[index], strips.bounds[index + 1]):
                        origin = strips.origin[strip]
                        option = load(best, (before, origin)) + load(strips.log_weight, (strip, 0))
                        pointer = where_greater(option, top, origin, pointer)
                        top = maximum(option, top)
                logs = evidence(sequences, n, model, t, block * LANES)
                top = (top - lead) + logs
                store(best, (t & 1, block * LANES), top)
                store(pointers, (t, block * LANES), pointer)
                highest, worst = maximum(top, highest), maximum(logs, worst)
            lead = largest(highest)
        if length == 0 or lead == -math.inf or largest(worst) == math.inf:
            scores[n] = math.inf if largest(worst) == math.inf else lead
            continue
        state = 0
        while best[(length - 1) & 1, state] < lead:
            state += 1
        score = 0.0 + sequences.final[model, state]
        for t in range(length - 1, -1, -1):
            paths[n, t] = state
            score += sequences.emission[n, t, state]
            if t > 0:
                later, state = state, int(pointers[t, state])
                if not dense:
                    state += later % LANES
                score += transition[model, state, later]
        scores[n] = score + sequences.initial[model, state]


@borrowing_kernel
def draw(
    start: int,
    stop: int,
    sequences: Sequences,
    transition: np.ndarray,
    log_filtered: np.ndarray,
    uniform: np.ndarray,
    scores: np.ndarray,
    paths: np.ndarray,
    cumulative: np.ndarray,
) -> None:
    """From the last frame back, draw each state given the frames so far and the next state."""
    states = log_filtered.shape[2]
    for n in range(start, stop):
        model = n // sequences.batch
        length = sequences.lengths[n] if -math.inf < scores[n] < math.inf else 0
        state = 0
        for t in range(length - 1, -1, -1):
            peak = -math.inf
            for i in range(states):
                onward = transition[model, i, state] if t < length - 1 else 0.0
                cumulative[i] = log_filtered[n, t, i] + onward
                peak = cumulative[i] if cumulative[i] > peak else peak
            mass = 0.0
            for i in range(states):
                if cumulative[i] > -math.inf:
                    mass += math.exp(cumulative[i] - peak)
                cumulative[i] = mass
            state = 0
            while state < states - 1 and cumulative[state] <= uniform[n, t] * mass:
                state += 1
            paths[n, t] = state
