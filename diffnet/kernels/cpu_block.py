"""The inner loops of the Numba kernel: one block of paths along one sequence."""

from typing import Any, NamedTuple

import numpy as np

from seqbatch.kernels.elementary import exp
from seqbatch.kernels.lanewise import broadcast, full_like, load_first, store_first
from seqbatch.kernels.simd import LANES, ROWS, load, product, store, zero_like
from seqbatch.kernels.threads import borrowing_kernel, inline

_STEPS_A_SUM = 32  # steps summed in the working precision before they join a float64 total


class Block(NamedTuple):
    pack: int  # paths in a row
    hidden: int
    sources: int
    draws: Any  # (steps, columns): ε as the generator writes it
    noise: Any  # (steps, rows, pack · sources): the same memory
    z: Any  # (steps, rows, width)
    work: Any  # (3, rows, width): space for each loop's own use
    noise_shares: Any  # (rows, noise width)
    inputs: Any  # (2, width): a step's drive and evidence
    scores: Any  # (rows · pack,): log w


class Matrices(NamedTuple):
    """Transposed, packed and padded to whole lanes."""

    recurrent: Any
    curvature: Any
    dispersion: Any
    diagonal: Any  # (1, width): the dispersion's diagonal if it has nothing else, or no rows


class Sums(NamedTuple):
    """The moments of `Rollout`, packed and not yet normalised."""

    activity: Any
    activity_square: Any
    noise: Any
    noise_activity: Any


@borrowing_kernel
def run_block(
    block: Any, matrices: Any, start: Any, first: int, drive: Any, evidence: Any, table: Any
) -> None:
    """Take the paths from `first` on through the steps of `table`, leaving their z and scores."""
    pack, hidden, inputs, scores = block.pack, block.hidden, block.inputs, block.scores
    state, terms = block.work[0], block.work[1]
    rows, width = state.shape
    _scale(state, 0)
    _scale(terms, 0)
    for row in range(rows):
        for copy in range(pack):
            scores[row * pack + copy] = 0
            _copy(start, min(first + row * pack + copy, len(start) - 1), state, row, copy)

    for t in range(len(table)):
        for copy in range(pack):
            _copy(drive, t, inputs, 0, copy)
            _copy(evidence, t, inputs, 1, copy)
        z, noise = block.z[t], block.noise[t]
        for i in range(rows * width):
            z.flat[i] = _sigmoid(state.flat[i])
        for j in range(0, width, LANES):
            for row in range(0, rows, ROWS):
                _step(matrices, table[t], inputs, z, noise, state, terms, row, j)
        if (t + 1) % _STEPS_A_SUM == 0 or t + 1 == len(table):
            for row in range(rows):
                for copy in range(pack):
                    total = 0.0
                    for i in range(hidden):
                        total += terms[row, copy * hidden + i]
                    scores[row * pack + copy] += total
            _scale(terms, 0)


@inline
def _step(
    matrices: Any, step: Any, inputs: Any, z: Any, noise: Any, state: Any, terms: Any,
    first: int, j: int,
) -> None:  # fmt: skip
    """The two lines of `Recursion`, for `ROWS` rows from `first` and `LANES` nodes from `j`."""
    decay, gain, spread, reach = step[0], step[1], step[2], step[3]
    drive, evidence = load(inputs, (0, j)), load(inputs, (1, j))
    bent, pulled = _two_products(z, matrices.curvature, matrices.recurrent, first, j)
    if len(matrices.diagonal):
        scale = load(matrices.diagonal, (0, j))
        shaken = (
            scale * load(noise, (first, j)),
            scale * load(noise, (first + 1, j)),
            scale * load(noise, (first + 2, j)),
            scale * load(noise, (first + 3, j)),
        )
    else:
        shaken = product(noise, matrices.dispersion, first, j, len(matrices.dispersion))
    for row in range(ROWS):
        at = first + row, j
        store(terms, at, load(terms, at) + reach * load(z, at) * (evidence - reach / 2 * bent[row]))
        moved = decay * load(state, at) + gain * (drive + pulled[row])
        store(state, at, moved + spread * shaken[row])


@borrowing_kernel
def add_moments(block: Any, sums: Any, shrink: float, weights: Any, table: Any) -> None:
    """Shrink the sums, and add the block's paths to them."""
    for matrix in sums:
        _scale(matrix, shrink)
    shares, weighted = block.work[0], block.work[2]
    _spread(weights, block.pack, block.hidden, shares)
    _spread(weights, block.pack, block.sources, block.noise_shares)
    for t in range(len(table)):
        z, noise, reach = block.z[t], block.noise[t], table[t, 3]
        for j in range(0, z.shape[1], LANES):
            for row in range(len(z)):
                store(weighted, (row, j), load(shares, (row, j)) * load(z, (row, j)))
        _add_mean(sums.activity, t, 1, shares, z)
        _add_outer(sums.activity_square, reach * reach, z.T, weighted, block.pack * block.hidden)
        if t + 1 < len(table):
            push = table[t, 1] / table[t, 2]
            _add_mean(sums.noise, t, push, block.noise_shares, noise)
            _add_outer(sums.noise_activity, push, noise.T, weighted, noise.shape[1])


@inline
def _copy(source: Any, source_row: int, out: Any, row: int, place: int) -> None:
    """Copy a row of nodes to one of the places in a packed row."""
    size = source.shape[1]
    for j in range(0, size, LANES):
        lanes = load_first(source, (source_row, j), size - j, 0)
        store_first(out, (row, place * size + j), size - j, lanes)


@inline
def _spread(weights: Any, pack: int, size: int, out: Any) -> None:
    """Give each path's lanes its weight."""
    for row in range(len(out)):
        for copy in range(pack):
            weight = full_like(out, weights[row * pack + copy])
            for j in range(0, size, LANES):
                store_first(out, (row, copy * size + j), size - j, weight)


@inline
def _add_mean(out: Any, t: int, factor: Any, shares: Any, values: Any) -> None:
    for j in range(0, out.shape[1], LANES):
        total = zero_like(out)
        for row in range(len(values)):
            total = total + load(shares, (row, j)) * load(values, (row, j))
        store(out, (t, j), load(out, (t, j)) + factor * total)


@inline
def _add_outer(out: Any, factor: Any, left: Any, right: Any, rows: int) -> None:
    for j in range(0, out.shape[1], LANES):
        for i in range(0, rows, ROWS):
            tile = product(left, right, i, j, len(right))
            for row in range(ROWS):
                store(out, (i + row, j), load(out, (i + row, j)) + factor * tile[row])


@inline
def _scale(matrix: Any, factor: float) -> None:
    for i in range(matrix.shape[0]):
        for j in range(0, matrix.shape[1], LANES):
            # Not 0 × the old value, which may be an infinity left by another sequence.
            store(matrix, (i, j), factor * load(matrix, (i, j)) if factor else zero_like(matrix))


@inline
def _sigmoid(x: Any) -> Any:
    one, floor = np.float32(1), np.float32(-40)  # below it lie only slow subnormal products
    return one / (one + exp(-(floor if x < floor else x)))


@inline
def _two_products(a: Any, b: Any, c: Any, row: int, column: int) -> Any:
    """`product(a, b)` and `product(a, c)` in one loop, whose eight sums hide each other's delay."""
    zero = zero_like(b)
    ab = ac = zero, zero, zero, zero
    for k in range(len(b)):
        w, x = broadcast(a, (row, k)), broadcast(a, (row + 1, k))
        y, z = broadcast(a, (row + 2, k)), broadcast(a, (row + 3, k))
        u, v = load(b, (k, column)), load(c, (k, column))
        ab = ab[0] + w * u, ab[1] + x * u, ab[2] + y * u, ab[3] + z * u
        ac = ac[0] + w * v, ac[1] + x * v, ac[2] + y * v, ac[3] + z * v
    return ab, ac
