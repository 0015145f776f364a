"""`Recursion` for one sequence, a block of paths at a time. A row is a node and a column a path."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import uintp

from diffnet.kernels.cpu.noise import four_steps
from seqbatch.kernels.elementary import exp, sigmoid
from seqbatch.kernels.lanewise import accumulate, total
from seqbatch.kernels.matrices import add_dots, multiply, scratch
from seqbatch.kernels.native import LANES, broadcast, load, zero_like
from seqbatch.kernels.simd import round_up, store
from seqbatch.kernels.threads import borrowing_helper, helper, inline

_MOST_PATHS = 48  # in a block
_MOST_NUMBERS = 1 << 22  # that a block keeps, so long sequences take smaller blocks
_STEPS_A_PRODUCT = 32  # steps whose moments are one matrix product
_NEGLIGIBLE = -50  # a log-weight below the best; lower ones would make slow subnormal products


class Paths(NamedTuple):
    """Room for a block of P paths, which whole vectors round up to W."""

    hidden: int
    sources: int
    size: int  # P
    is_diagonal: bool  # the dispersion
    dispersion: Any  # (H, K)
    words: Any  # (5, K · P), for `four_steps`
    noise: Any  # (steps, K · P): ε. Without moments, only the present four steps are kept
    history: Any  # (H, steps · P): z, kept only for the moments
    z: Any  # (H, W)
    state: Any  # (H, W)
    feedback: Any  # (2H, W): half the curvature times z, above recurrent z
    sources_now: Any  # (K, W): one step's ε
    shocks: Any  # (H, W): dispersion ε
    scores: Any  # (1, W): log w, in float64
    shares: Any  # (1, W): w, relative to the best path so far
    weighted: Any  # (H + K, _STEPS_A_PRODUCT · P): z and ε, times their shares
    products: Any  # (H + K, H)
    log_weights: Any  # (all the paths,)


@helper
def allocate_paths(dispersion: Any, steps: int, paths: int, moments: bool, like: Any) -> Any:
    (hidden, sources), kept = dispersion.shape, steps if moments else 1
    fitting = _MOST_NUMBERS // (kept * (hidden + sources) + 1) // LANES * LANES
    size = min(paths, _MOST_PATHS, max(fitting, LANES))
    width, matrix = round_up(size, LANES), scratch(hidden, sources, like)
    is_diagonal = hidden == sources
    for i in range(hidden):
        for k in range(sources):
            matrix[i, k] = dispersion[i, k]
            is_diagonal &= i == k or dispersion[i, k] == 0
    return Paths(
        hidden, sources, size, is_diagonal, matrix,
        words=np.zeros((5, round_up(sources * size, LANES)), np.uint32),
        noise=scratch(kept, sources * size, like),
        history=scratch(hidden, kept * size, like),
        z=scratch(hidden, width, like),
        state=scratch(hidden, width, like),
        feedback=scratch(2 * hidden, width, like),
        sources_now=scratch(sources, width, like),
        shocks=scratch(hidden, width, like),
        scores=np.empty((1, width), np.float64),
        shares=scratch(1, width, like),
        weighted=scratch(hidden + sources, min(kept, _STEPS_A_PRODUCT) * size, like),
        products=scratch(hidden + sources, hidden, like),
        log_weights=np.empty(paths, np.float64),
    )  # fmt: skip


@borrowing_helper
def run_paths(
    p: Any, feedback: Any, is_recurrent: bool, start: Any, drive: Any, evidence: Any, table: Any,
    seed: int, key: int, m: int, weights: Any, means: Any, products: Any,
) -> float:  # fmt: skip
    """Returns the log of the mean weight. Sequence `m` gets its weights, and moments if any."""
    paths, hidden, moments = len(p.log_weights), p.hidden, len(means) > 0
    peak, mass = -np.inf, 0.0
    for first in range(0, paths, p.size):
        live = min(p.size, paths - first)
        _start_block(p, start, first)
        _run_block(p, feedback, is_recurrent, drive, evidence, table, seed, key, moments)

        # Weights are relative to the best path so far, so earlier sums shrink when it changes.
        previous = peak
        for i in range(live):
            p.log_weights[first + i] = p.scores[0, i]
            peak = max(peak, p.scores[0, i])
        shrink = math.exp(previous - peak) if first else 0.0
        for i in range(p.scores.shape[1]):
            gap = p.scores[0, i] - peak
            p.shares[0, i] = 0 if i >= live or gap < _NEGLIGIBLE else exp(gap)
        mass *= shrink
        for i in range(live):
            mass += p.shares[0, i]
        if moments:
            _scale(p.products, hidden + p.sources, hidden, shrink)
            _scale(means[m], len(table), hidden + p.sources, shrink)
            _add_moments(p, table, means[m])

    for i in range(paths):
        share = p.shares[0, i] if paths == p.size else math.exp(p.log_weights[i] - peak)
        weights[m, i] = share / mass
    if moments:
        _scale(means[m], len(table), hidden + p.sources, 1 / mass)
        for i in range(hidden + p.sources):
            for j in range(hidden):  # z zᵀ has only its lower triangle
                products[m, i, j] = p.products[max(i, j), min(i, j)] * (1 / mass)
    return peak + math.log(mass / paths)


@inline
def _start_block(p: Any, start: Any, first: int) -> None:
    for path in range(p.scores.shape[1]):
        p.scores[0, path], row = 0, uintp(min(first + path, len(start) - 1))
        for i in range(p.hidden):
            p.state[i, path] = start[row, i]
    for k in range(p.sources):
        for path in range(p.size):
            p.words[4, uintp(k * p.size + path)] = (first + path) * p.sources + k


@inline
def _run_block(
    p: Any, feedback: Any, is_recurrent: bool, drive: Any, evidence: Any, table: Any, seed: int,
    key: int, keep: bool,
) -> None:  # fmt: skip
    """The two lines of `Recursion`, for each step of `table`."""
    hidden, width, state, z = p.hidden, p.scores.shape[1], p.state, p.z
    for t in range(len(table)):
        decay, gain, spread, reach = table[t, 0], table[t, 1], table[t, 2], table[t, 3]
        row = t if keep else t % 4
        for j in range(0, width, LANES):
            for i in range(hidden):
                store(z, (i, j), sigmoid(load(state, (i, j))))
        rows = 2 * hidden if is_recurrent else hidden
        multiply(p.feedback, feedback, z, rows, hidden, width, hidden, False)
        for j in range(0, width, LANES):
            terms = zero_like(z)
            for i in range(hidden):
                slope = broadcast(evidence, (t, i)) - reach * load(p.feedback, (i, j))
                terms = terms + load(z, (i, j)) * slope
                if keep:  # the next step replaces the spare lanes
                    store(p.history, (i, t * p.size + j), load(z, (i, j)))
            accumulate(p.scores, (0, j), reach * terms)

        if t + 1 == len(table):  # no observation depends on the last step's move
            break
        if t % 4 == 0:
            four_steps(p.noise, row, seed, key, t // 4, p.words)
        if not p.is_diagonal:
            for k in range(p.sources):
                for j in range(0, width, LANES):
                    store(p.sources_now, (k, j), load(p.noise, (row, k * p.size + j)))
            multiply(p.shocks, p.dispersion, p.sources_now, hidden, p.sources, width, 0, False)
        for j in range(0, width, LANES):
            for i in range(hidden):
                pull = broadcast(drive, (t, i))
                if is_recurrent:
                    pull = pull + load(p.feedback, (hidden + i, j))
                if p.is_diagonal:
                    shock = broadcast(p.dispersion, (i, i)) * load(p.noise, (row, i * p.size + j))
                else:
                    shock = load(p.shocks, (i, j))
                store(state, (i, j), decay * load(state, (i, j)) + gain * pull + spread * shock)


@inline
def _add_moments(p: Any, table: Any, means: Any) -> None:
    """Add the block's paths, by their shares, to the moments of `Rollout`."""
    hidden, size, rows = p.hidden, p.size, p.hidden + p.sources
    for i in range(hidden):  # the products run to the end of a vector
        store(p.history, (i, len(table) * size), zero_like(p.z))
    for first in range(0, len(table), _STEPS_A_PRODUCT):
        last = min(first + _STEPS_A_PRODUCT, len(table))
        for t in range(first, last):
            at, gain, spread, reach = (t - first) * size, table[t, 1], table[t, 2], table[t, 3]
            push = gain / spread if t + 1 < len(table) else gain - gain
            for i in range(hidden):
                means[t, i] += _weigh(p, p.history, i, t * size, reach * reach, i, at)
            for k in range(p.sources):
                mean = _weigh(p, p.noise, t, k * size, push, hidden + k, at)
                means[t, uintp(hidden + k)] += push * mean
        depth = (last - first) * size
        for i in range(rows):
            store(p.weighted, (i, depth), zero_like(p.z))
        add_dots(p.products, p.weighted, p.history, rows, depth, hidden, first * size, hidden)


@inline
def _weigh(p: Any, values: Any, row: int, column: int, factor: Any, to_row: int, to: int) -> Any:
    """Keep factor · shares · values in `weighted`, and return the sum of shares · values."""
    mean = zero_like(values)
    for j in range(0, p.scores.shape[1], LANES):
        weighted = load(p.shares, (0, j)) * load(values, (row, column + j))
        store(p.weighted, (to_row, to + j), factor * weighted)
        mean = mean + weighted
    return total(mean)


@borrowing_helper
def _scale(matrix: Any, rows: int, columns: int, factor: float) -> None:
    for i in range(rows):
        for j in range(columns):
            # Not 0 × the old value, which may be a NaN that another sequence left.
            matrix[i, j] = factor * matrix[i, j] if factor else 0
