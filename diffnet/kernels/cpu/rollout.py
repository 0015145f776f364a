"""The recursion in Numba: sequences over threads, and each sequence's paths in blocks.

A block's z and ε stay in cache until its weights are known, and then go into the moments. Hidden
nodes lie along the SIMD lanes. Where they are few, a row of lanes packs several paths, which then
act as one path of a network whose matrices are block-diagonal.
"""

import math
from typing import Any

import numpy as np

from diffnet.kernels.arguments import Recursion, Rollout
from diffnet.kernels.cpu.arithmetic import zeros
from diffnet.kernels.cpu.block import STEPS_A_PRODUCT, Block, Matrices, Sums, add_moments, run_block
from diffnet.kernels.cpu.noise import four_steps
from seqbatch.kernels.elementary import exp
from seqbatch.kernels.lanewise import store_first
from seqbatch.kernels.simd import LANES, ROWS, load, round_up
from seqbatch.kernels.threads import borrowing_kernel, inline, kernel, run_in_chunks

_NEGLIGIBLE = -50  # a log-weight below the best; lower ones would make slow subnormal products
_BLOCK_ROWS = 32
_BLOCK_NUMBERS = 1 << 22  # long sequences take smaller blocks


def run_rollout(r: Recursion, out: Rollout) -> None:
    work = r.drive.numel() * out.weights.shape[1] * (4 * r.drive.shape[2] + 100)
    arrays = [tensor.numpy(force=True) for tensor in (*r, *out)]
    run_in_chunks(_rollout, r.keys.shape[0], work, *arrays)


@kernel
def _rollout(
    begin: int, end: int, start: Any, drive: Any, evidence: Any, recurrent: Any, curvature: Any,
    dispersion: Any, steps: Any, counts: Any, seed: Any, keys: Any, log_mean_weight: Any,
    weights: Any, activity: Any, activity_square: Any, noise: Any, noise_activity: Any,
) -> None:  # fmt: skip
    hidden, paths = drive.shape[2], weights.shape[1]
    block, matrices, sums = _allocate(drive, dispersion, paths, len(activity) > 0)
    _pack(dispersion, block.pack, matrices.dispersion)
    for i in range(len(matrices.diagonal) * block.pack * hidden):
        matrices.diagonal[0, i] = matrices.dispersion[i, i]
    _run(
        begin, end, start, drive, evidence, recurrent, curvature, steps, counts, seed[()], keys,
        log_mean_weight, weights, (activity, activity_square, noise, noise_activity),
        block, matrices, sums, np.empty(paths), np.empty(len(block.scores)),
    )  # fmt: skip


@borrowing_kernel
def _run(
    begin: int, end: int, start: Any, drive: Any, evidence: Any, recurrent: Any, curvature: Any,
    steps: Any, counts: Any, seed: int, keys: Any, log_mean_weight: Any, weights: Any, out: Any,
    block: Any, matrices: Any, sums: Any, log_weights: Any, exponentials: Any,
) -> None:  # fmt: skip
    """Apart from `_rollout`, because counting references would take longer than short sequences."""
    activity, activity_square, noise, noise_activity = out
    hidden, sources, paths, size = block.hidden, block.sources, len(log_weights), len(exponentials)
    moments, group = len(activity) > 0, len(keys) // len(recurrent)
    for m in range(begin, end):
        if m == begin or m % group == 0:
            _pack(recurrent[m // group], block.pack, matrices.recurrent)
            _pack(curvature[m // group], block.pack, matrices.curvature)
        table = steps[m % len(steps), : max(counts[m % len(counts)], 0)]
        peak, total = -np.inf, 0.0
        for first in range(0, paths, size):
            for t in range(0, len(table) - 1, 4):
                four_steps(block.draws, t, seed, keys[m], t // 4, first * sources)
            run_block(block, matrices, start[m % len(start)], first, drive[m], evidence[m], table)

            # Weights are relative to the best path so far, so earlier sums shrink when it changes.
            live, previous = min(size, paths - first), peak
            for p in range(live):
                log_weights[first + p] = block.scores[p]
                peak = max(peak, block.scores[p])
            shrink = math.exp(previous - peak)
            total *= shrink
            for p in range(size):
                gap = block.scores[p] - peak
                exponentials[p] = 0 if p >= live or gap < _NEGLIGIBLE else exp(gap)
            for p in range(live):
                total += exponentials[p]
            if moments:
                add_moments(block, sums, shrink, exponentials, table)

        log_mean_weight[m] = peak + math.log(total / paths)
        for p in range(paths):
            weight = exponentials[p] if paths <= size else math.exp(log_weights[p] - peak)
            weights[m, p] = weight / total
        if moments:
            _unpack(sums.activity, block.pack, 0, 1 / total, activity[m])
            _unpack(sums.activity_square, block.pack, hidden, 1 / total, activity_square[m])
            _unpack(sums.noise, block.pack, 0, 1 / total, noise[m])
            _unpack(sums.noise_activity, block.pack, sources, 1 / total, noise_activity[m])


@inline
def _allocate(drive: Any, dispersion: Any, paths: int, moments: bool) -> Any:
    length, (hidden, sources) = drive.shape[1], dispersion.shape
    pack = max(1, LANES // max(hidden, sources))
    width, noise_width = round_up(pack * hidden, LANES), round_up(pack * sources, LANES)
    fitting = _BLOCK_NUMBERS // ((length + 1) * (width + noise_width))
    rows = round_up(max(1, min((paths + pack - 1) // pack, _BLOCK_ROWS, fitting)), ROWS)
    # Whole lanes are read from the last row of a step's draws on, so they need room after it.
    columns = round_up((rows - 1) * pack * sources + noise_width, LANES)
    draws = zeros(1, round_up(length + 1, 4), columns, drive)[0]
    strides = draws.strides[0], pack * sources * drive.itemsize, drive.itemsize
    z = zeros(length, rows, width, drive)
    block = Block(
        pack, hidden, sources, draws,
        np.lib.stride_tricks.as_strided(draws, (length, rows, pack * sources), strides),
        z, z.reshape(length * rows, width), zeros(1, STEPS_A_PRODUCT * rows, width, drive)[0],
        zeros(1, STEPS_A_PRODUCT * rows, noise_width, drive)[0], zeros(2, rows, width, drive),
        zeros(1, rows, noise_width, drive)[0], zeros(length, 2, width, drive),
        np.empty(rows * pack),
    )  # fmt: skip
    kept = length if moments else 0
    sums = Sums(
        zeros(1, kept, width, drive)[0], zeros(1, width, width, drive)[0],
        zeros(1, kept, noise_width, drive)[0], zeros(1, noise_width, width, drive)[0],
    )  # fmt: skip
    square, mixing = zeros(2, pack * hidden, width, drive), zeros(1, pack * sources, width, drive)
    diagonal = zeros(1, int(_is_diagonal(dispersion)), width, drive)
    return block, Matrices(square[0], square[1], mixing[0], diagonal[0]), sums


@borrowing_kernel
def _pack(matrix: Any, pack: int, out: Any) -> None:
    """Put the matrix's transpose `pack` times along the diagonal of `out`."""
    rows, columns = matrix.shape
    for copy in range(pack):
        for i in range(rows):
            for j in range(columns):
                out[copy * columns + j, copy * rows + i] = matrix[i, j]


@borrowing_kernel
def _unpack(sums: Any, pack: int, row_step: int, factor: float, out: Any) -> None:
    """Add up the packed paths' parts of a moment, which lie `row_step` rows apart."""
    rows, columns = out.shape
    for i in range(rows):
        for j in range(0, columns, LANES):
            total = load(sums, (i, j))
            for copy in range(1, pack):
                total = total + load(sums, (copy * row_step + i, copy * columns))
            store_first(out, (i, j), columns - j, factor * total)


@borrowing_kernel
def _is_diagonal(matrix: Any) -> bool:
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            if i != j and matrix[i, j] != 0:
                return False
    return matrix.shape[0] == matrix.shape[1]
