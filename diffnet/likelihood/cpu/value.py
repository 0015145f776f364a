"""The first kernel: `Regression` on a part's steps, and then the paths of each of its sequences."""

import math
from typing import Any, NamedTuple

import numpy as np

from diffnet.likelihood.cpu.paths import allocate_paths, run_paths
from diffnet.likelihood.cpu.steps import (
    BLOCK,
    Steps,
    count_of,
    is_zero,
    list_steps,
    observed_activities,
)
from seqbatch.kernels.lanewise import prefetch, total
from seqbatch.kernels.matrices import multiply, scratch
from seqbatch.kernels.native import LANES, load, load_first, zero_like
from seqbatch.kernels.simd import store
from seqbatch.kernels.threads import borrowing_helper, kernel


class Network(NamedTuple):
    """One network's parameters, laid out for the products. Observed nodes come first here."""

    bias: Any  # (1, O + H)
    inputs: Any  # (O, O + H): the transpose of the lateral and the sensing weights
    scale: Any  # (1, O): 1 / σ, and then zeros
    readout: Any  # (O, H), in units of σ
    feedback: Any  # (2H, H): half the curvature, above the recurrent weights


class Work(NamedTuple):
    block: Any  # (BLOCK, O): sigmoid(O), and later the residuals
    drift: Any  # (BLOCK, O + H)
    drive: Any  # (listed steps, H)
    evidence: Any  # (listed steps, H)
    common: Any  # (batch,)


@kernel
def estimate_parts(
    begin: int, end: int, size: int, ratio: bool, lateral: bool, seed: int, rows: Any, x: Any,
    bias: Any, weight: Any, log_dispersion: Any, observed_timing: Any, counts: Any,
    hidden_timing: Any, dispersion: Any, starts: Any, keys: Any, value: Any, weights: Any,
    residuals: Any, means: Any, products: Any,
) -> None:  # fmt: skip
    (_, batch, frames, observed), nodes = x.shape, bias.shape[1]
    hidden, most, parts = nodes - observed, size * (frames - 1), -(-batch // size)
    net = Network(
        scratch(1, nodes, x), scratch(observed, nodes, x), scratch(1, observed, x),
        scratch(observed, hidden, x), scratch(2 * hidden, hidden, x),
    )  # fmt: skip
    work = Work(
        scratch(BLOCK, observed, x), scratch(BLOCK, nodes, x), scratch(most, hidden, x),
        scratch(most, hidden, x), np.empty(batch, np.float64),
    )  # fmt: skip
    steps = Steps(np.empty(most, np.intp), np.empty(most, np.intp), np.empty(most, np.uintp))
    paths = allocate_paths(dispersion, frames - 1, weights.shape[1], len(means) > 0, x)
    for item in range(begin, end):
        n, first = item // parts, item % parts * size
        last, base = min(first + size, batch), n * batch
        if item == begin or not first:
            own = rows[n, 0]
            _lay_out(net, bias[own], weight[own], log_dispersion[rows[n, 2]], lateral)
        length = list_steps(steps, counts, observed_timing, base, first, last)
        for b in range(first, last):
            work.common[b] = 0
        _regress(
            net, work, x[rows[n, 1]], observed_timing, steps, length, hidden, ratio, residuals, base
        )
        at, is_recurrent = 0, not is_zero(net.feedback[hidden:], hidden, hidden)
        for m in range(base + first, base + last):
            table = hidden_timing[m % len(hidden_timing), : count_of(counts, m, frames)]
            value[m] = work.common[m - base] + run_paths(
                paths, net.feedback, is_recurrent, starts[m % len(starts)], work.drive[at:],
                work.evidence[at:], table, seed, keys[m], m, weights, means, products,
            )  # fmt: skip
            at += len(table)
            if len(means):  # nothing reads the padding, but results must repeat
                _clear(residuals[m], len(table) * observed)
                for t in range(len(table), frames - 1):
                    _clear(means[m, t], 0)


@borrowing_helper
def _clear(numbers: Any, first: int) -> None:
    for i in range(first, len(numbers)):
        numbers[i] = 0


@borrowing_helper
def _lay_out(net: Any, bias: Any, weight: Any, log_dispersion: Any, lateral: bool) -> None:
    observed = len(log_dispersion)
    hidden = len(bias) - observed
    for i in range(observed):
        net.bias[0, i], net.scale[0, i] = bias[hidden + i], math.exp(-log_dispersion[i])
        for j in range(hidden):
            net.readout[i, j] = weight[hidden + i, j] * net.scale[0, i]
        for j in range(observed if lateral else 0):
            net.inputs[j, i] = weight[hidden + i, hidden + j]
    multiply(net.feedback, net.readout.T, net.readout, hidden, observed, hidden, 0, False)
    for i in range(hidden):
        net.bias[0, observed + i] = bias[i]
        for j in range(observed):
            net.inputs[j, observed + i] = weight[i, hidden + j]
        for j in range(hidden):
            net.feedback[hidden + i, j] = weight[i, j]
            # The lower triangle alone gives ½ zᵀ curvature z, with half the products.
            net.feedback[i, j] *= 1 if j < i else 0.5 if j == i else 0


@borrowing_helper
def _regress(
    net: Any, work: Any, x: Any, timing: Any, steps: Any, length: int, hidden: int, ratio: bool,
    residuals: Any, base: int,
) -> None:  # fmt: skip
    """As `plain.residuals`. It fills in the drive, the evidence and the common terms."""
    observed, block, drift = x.shape[2], work.block, work.drift
    nodes = observed + hidden
    depth = 0 if is_zero(net.inputs, observed, nodes) else observed
    for first in range(0, length, BLOCK):
        rows = min(BLOCK, length - first)
        if depth:
            observed_activities(block, 0, x, steps, first, rows)
        multiply(drift, block, net.inputs, rows, depth, nodes, 0, False)
        for i in range(rows):
            b, t, row = (
                steps.sequence[first + i],
                steps.time[first + i],
                steps.timing_row[first + i],
            )
            decay, inverse_spread, reach = timing[row, t, 0], timing[row, t, 1], timing[row, t, 2]
            terms = zero_like(x)
            for j in range(0, observed, LANES):
                unit, before = load(net.scale, (0, j)), load_first(x, (b, t, j), observed - j, 0)
                move = load_first(x, (b, t + 1, j), observed - j, 0) - decay * before
                predicted = reach * unit * (load(drift, (i, j)) + load(net.bias, (0, j)))
                error = inverse_spread * unit * move - predicted
                store(block, (i, j), error)
                if len(residuals):  # what runs over is replaced by the next step's
                    prefetch(residuals, (base + b, (t + BLOCK) * observed + j))
                    store(residuals, (base + b, t * observed + j), error)
                if ratio:
                    terms = terms + predicted * (error + 0.5 * predicted)
                else:
                    terms = terms - 0.5 * error * error
            work.common[b] += total(terms)
            for j in range(0, hidden, LANES):
                drive = load(drift, (i, observed + j)) + load(net.bias, (0, observed + j))
                store(work.drive, (first + i, j), drive)
        multiply(work.evidence[first:], block, net.readout, rows, observed, hidden, 0, False)
