"""The inner loops of the Numba kernel: one block of paths along one sequence."""

from typing import Any, NamedTuple

from diffnet.kernels.cpu.arithmetic import add_product, sigmoid, two_products
from seqbatch.kernels.lanewise import full_like, load_first, store_first
from seqbatch.kernels.simd import LANES, ROWS, load, product, store, zero_like
from seqbatch.kernels.threads import borrowing_kernel, inline

STEPS_A_PRODUCT = 10  # steps whose moments are one matrix product
_STEPS_A_SUM = 32  # steps summed in the working precision before they join a float64 total


class Block(NamedTuple):
    pack: int  # paths in a row
    hidden: int
    sources: int
    draws: Any  # (steps, columns): ε as the generator writes it
    noise: Any  # (steps, rows, pack · sources): the same memory
    z: Any  # (steps, rows, width)
    z_rows: Any  # (steps · rows, width): the same memory
    weighted_z: Any  # (STEPS_A_PRODUCT · rows, width)
    weighted_noise: Any  # (STEPS_A_PRODUCT · rows, noise width)
    work: Any  # (2, rows, width): space for each loop's own use
    noise_shares: Any  # (rows, noise width)
    inputs: Any  # (steps, 2, width): drive and evidence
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

    # A load must wait for the partial stores that it spans, so make them all well before.
    for t in range(len(table)):
        for copy in range(pack):
            _copy(drive, t, inputs[t], 0, copy)
            _copy(evidence, t, inputs[t], 1, copy)

    for t in range(len(table)):
        z, noise = block.z[t], block.noise[t]
        for row in range(rows):
            for j in range(0, width, LANES):
                store(z, (row, j), sigmoid(load(state, (row, j))))
        for j in range(0, width, LANES):
            for row in range(0, rows, ROWS):
                _step(matrices, table[t], inputs[t], z, noise, state, terms, row, j)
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
    curved, recurrent = two_products(z, matrices.curvature, first, matrices.recurrent, first, j)
    if len(matrices.diagonal):
        scale = load(matrices.diagonal, (0, j))
        shocks = (
            scale * load(noise, (first, j)),
            scale * load(noise, (first + 1, j)),
            scale * load(noise, (first + 2, j)),
            scale * load(noise, (first + 3, j)),
        )
    else:
        shocks = product(noise, matrices.dispersion, first, j, len(matrices.dispersion))
    for row in range(ROWS):
        at = first + row, j
        slope = evidence - reach / 2 * curved[row]
        store(terms, at, load(terms, at) + reach * load(z, at) * slope)
        moved = decay * load(state, at) + gain * (drive + recurrent[row])
        store(state, at, moved + spread * shocks[row])


@borrowing_kernel
def add_moments(block: Any, sums: Any, shrink: float, weights: Any, table: Any) -> None:
    """Shrink the sums, and add the block's paths to them."""
    for matrix in sums:
        _scale(matrix, shrink)
    shares, rows = block.work[0], block.z.shape[1]
    _spread(weights, block.pack, block.hidden, shares)
    _spread(weights, block.pack, block.sources, block.noise_shares)
    for first in range(0, len(table), STEPS_A_PRODUCT):
        last = min(first + STEPS_A_PRODUCT, len(table))
        for t in range(first, last):
            at, reach = (t - first) * rows, table[t, 3]
            push = table[t, 1] / table[t, 2] if t + 1 < len(table) else 0 * reach
            _weigh(block.z[t], shares, sums.activity, t, 1, block.weighted_z, at, reach * reach)
            _weigh(
                block.noise[t],
                block.noise_shares,
                sums.noise,
                t,
                push,
                block.weighted_noise,
                at,
                push,
            )
        z = block.z_rows[first * rows : last * rows]
        add_product(sums.activity_square, block.weighted_z.T, z, block.pack * block.hidden)
        add_product(sums.noise_activity, block.weighted_noise.T, z, block.pack * block.sources)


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
def _weigh(
    values: Any, shares: Any, means: Any, t: int, of_mean: Any, out: Any, at: int, of_out: Any
) -> None:
    """Add a step's weighted values to its mean, and keep them in `out` from row `at` on."""
    for j in range(0, means.shape[1], LANES):
        total = zero_like(means)
        for row in range(len(values)):
            weighted = load(shares, (row, j)) * load(values, (row, j))
            store(out, (at + row, j), of_out * weighted)
            total = total + weighted
        store(means, (t, j), load(means, (t, j)) + of_mean * total)


@inline
def _scale(matrix: Any, factor: float) -> None:
    for i in range(matrix.shape[0]):
        for j in range(0, matrix.shape[1], LANES):
            # Not 0 × the old value, which may be an infinity left by another sequence.
            store(matrix, (i, j), factor * load(matrix, (i, j)) if factor else zero_like(matrix))
