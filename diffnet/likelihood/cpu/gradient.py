"""The second kernel: eq. 15 for one part of a network's sequences, from their paths' moments."""

import math
from typing import Any, NamedTuple

import numpy as np

from diffnet.likelihood.cpu.steps import (
    BLOCK,
    Steps,
    count_of,
    is_zero,
    list_steps,
    observed_activities,
)
from seqbatch.kernels.lanewise import prefetch
from seqbatch.kernels.matrices import multiply, scratch
from seqbatch.kernels.native import LANES, load, load_first
from seqbatch.kernels.simd import store
from seqbatch.kernels.threads import borrowing_helper, inline, kernel


class Network(NamedTuple):
    hidden: int
    sources: int
    regressors: int  # 1 + H + O, or 1 + H if no weight from the observed nodes is learned
    scale: Any  # (1, O): 1 / σ, and then zeros
    readout: Any  # (H, O): transposed, in units of σ
    whitening: Any  # (K, H)


class Block(NamedTuple):
    """Each has a row for each of `BLOCK` steps. u is the gradient from upstream."""

    z: Any  # E[z]
    activity: Any  # u · reach² · E[z]
    noise: Any  # u · gain / spread · E[ε]
    explained: Any  # readout E[z]
    regressors: Any  # 1, E[z], sigmoid(O)
    innovations: Any  # u · E[dI] / σ²


class Sums(NamedTuple):
    outer: Any  # (H + O, 1 + H + O): `Products.sums`
    squares: Any  # (1, O): `Products.squares`
    means: Any  # (H, H): Σ u · reach² · E[z] E[z]ᵀ
    products: Any  # (H + K, H): Σ u · the sequences' products
    scatter: Any  # (H, O): the covariance of z over the paths, times the readout


@kernel
def differentiate_parts(
    begin: int, end: int, size: int, lateral: bool, rows: Any, x: Any, bias: Any, weight: Any,
    log_dispersion: Any, timing: Any, counts: Any, whitening: Any, upstream: Any, residuals: Any,
    means: Any, products: Any, out: Any, innovations: Any, activity: Any,
) -> None:  # fmt: skip
    (_, batch, frames, observed), (sources, hidden) = x.shape, whitening.shape
    nodes, most, parts = hidden + observed, size * (frames - 1), -(-batch // size)
    is_driven = lateral or not is_zero(whitening, sources, hidden)
    net = Network(
        hidden, sources, 1 + (nodes if is_driven else hidden), scratch(1, observed, x),
        scratch(hidden, observed, x), scratch(sources, hidden, x),
    )  # fmt: skip
    block = Block(
        scratch(BLOCK, hidden, x), scratch(BLOCK, hidden, x), scratch(BLOCK, sources, x),
        scratch(BLOCK, observed, x), scratch(BLOCK, 1 + nodes, x), scratch(BLOCK, nodes, x),
    )  # fmt: skip
    sums = Sums(
        scratch(nodes, 1 + nodes, x), scratch(1, observed, x), scratch(hidden, hidden, x),
        scratch(hidden + sources, hidden, x), scratch(hidden, observed, x),
    )  # fmt: skip
    steps = Steps(np.empty(most, np.intp), np.empty(most, np.intp), np.empty(most, np.uintp))
    for item in range(begin, end):
        n, part = item // parts, item % parts
        first, last, base = part * size, min((part + 1) * size, batch), n * batch
        _lay_out(net, weight[rows[n, 0]], log_dispersion[rows[n, 2]], whitening)
        for matrix in sums:
            _clear(matrix)
        length = list_steps(steps, counts, timing, base, first, last)
        for at in range(0, length, BLOCK):
            _add_block(
                net, block, sums, x[rows[n, 1]], timing, steps, at, min(BLOCK, length - at),
                upstream[base:], residuals[base:], means[base:], innovations[n], activity[base:],
            )  # fmt: skip
        count = 0.0
        for m in range(base + first, base + last):
            count += upstream[m] * count_of(counts, m, frames)
            for i in range(hidden + sources):
                for j in range(hidden):
                    sums.products[i, j] += upstream[m] * products[m, i, j]
        _write(
            net,
            sums,
            count,
            lateral,
            observed,
            rows[n, 0],
            len(bias),
            out[rows[n, 3] * parts + part],
        )


@borrowing_helper
def _lay_out(net: Any, weight: Any, log_dispersion: Any, whitening: Any) -> None:
    for i in range(len(log_dispersion)):
        net.scale[0, i] = math.exp(-log_dispersion[i])
        for j in range(net.hidden):
            net.readout[j, i] = weight[net.hidden + i, j] * net.scale[0, i]
    for k in range(net.sources):
        for j in range(net.hidden):
            net.whitening[k, j] = whitening[k, j]


@borrowing_helper
def _clear(matrix: Any) -> None:
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            matrix[i, j] = 0


@borrowing_helper
def _add_block(
    net: Any, block: Any, sums: Any, x: Any, timing: Any, steps: Any, first: int, rows: int,
    upstream: Any, residuals: Any, means: Any, innovations: Any, activity: Any,
) -> None:  # fmt: skip
    """As `plain.products`, for the listed steps from `first` on."""
    hidden, sources, observed = net.hidden, net.sources, x.shape[2]
    nodes = hidden + observed
    for i in range(rows):
        b, t = steps.sequence[first + i], steps.time[first + i]
        up, reach = upstream[b], timing[steps.timing_row[first + i], t, 2]
        block.regressors[i, 0] = 1
        for j in range(0, hidden, LANES):
            z = load_first(means, (b, t, j), hidden - j, 0)
            store(block.z, (i, j), z)
            store(block.regressors, (i, 1 + j), z)
            store(block.activity, (i, j), up * reach * reach * z)
        for k in range(0, sources, LANES):
            store(block.noise, (i, k), up * load_first(means, (b, t, hidden + k), sources - k, 0))
    if net.regressors > 1 + hidden:
        observed_activities(block.regressors, 1 + hidden, x, steps, first, rows)
    multiply(block.explained, block.z, net.readout, rows, hidden, observed, 0, False)
    multiply(block.innovations, block.noise, net.whitening, rows, sources, hidden, 0, False)
    for i in range(rows):
        b, t = steps.sequence[first + i], steps.time[first + i]
        up, reach = upstream[b], timing[steps.timing_row[first + i], t, 2]
        for j in range(0, observed, LANES):
            prefetch(residuals, (b, (t + BLOCK) * observed + j))
            residual = load_first(residuals, (b, t * observed + j), observed - j, 0)
            error = residual - reach * load(block.explained, (i, j))
            store(sums.squares, (0, j), load(sums.squares, (0, j)) + up * error * error)
            store(block.innovations, (i, hidden + j), up * reach * load(net.scale, (0, j)) * error)
        _copy(block.activity[i], activity[b, t])
        if len(innovations):
            _copy(block.innovations[i], innovations[b * timing.shape[1] + t])
    multiply(
        sums.outer, block.innovations.T, block.regressors, nodes, rows, net.regressors, 0, True
    )
    multiply(sums.means, block.activity.T, block.z, hidden, rows, hidden, 0, True)


@inline
def _copy(source: Any, out: Any) -> None:
    for j in range(len(out)):
        out[j] = source[j]


@borrowing_helper
def _write(
    net: Any, sums: Any, count: float, lateral: bool, observed: int, own: int, networks: int,
    out: Any,
) -> None:  # fmt: skip
    """The end of `Stages.differentiate_steps`, into network `own`'s places in `out`."""
    hidden, nodes = net.hidden, net.hidden + observed
    of_bias, out = out[own * nodes :], out[networks * nodes :]
    of_weight, out = out[own * nodes**2 :], out[networks * nodes**2 :]
    of_dispersion, out = out[own * observed :], out[networks * observed :]
    squares, out = out[own * observed :], out[networks * observed :]
    z_square = out[own * hidden**2 :]

    covariance = sums.means
    for i in range(hidden):
        for j in range(hidden):
            z_square[i * hidden + j] = sums.products[i, j]
            covariance[i, j] = sums.products[i, j] - sums.means[i, j]
            sums.outer[i, 1 + j] = 0
            for k in range(net.sources):
                sums.outer[i, 1 + j] += net.whitening[k, i] * sums.products[hidden + k, j]
    multiply(sums.scatter, covariance, net.readout, hidden, hidden, observed, 0, False)
    for i in range(observed):
        squares[i] = sums.squares[0, i]
        for j in range(hidden):
            squares[i] += net.readout[j, i] * sums.scatter[j, i]
            sums.outer[hidden + i, 1 + j] -= sums.scatter[j, i] * net.scale[0, i]
        of_dispersion[i] = squares[i] - count
    for i in range(nodes):
        of_bias[i], row, source = sums.outer[i, 0], of_weight[i * nodes :], sums.outer[i, 1:]
        learned = net.regressors - 1 if lateral or i < hidden else hidden
        for j in range(nodes):
            row[j] = source[j] if j < learned else 0
