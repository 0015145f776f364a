"""`Regression` in Numba: one pass over the frames forwards and one backwards, a block at a time.

A row is a step of a sequence. Each network's rows are cut into parts, which threads share.
"""

from typing import Any

import numpy as np
from torch import Tensor

from diffnet.kernels.arguments import Products, Regression, Residuals
from diffnet.kernels.cpu.arithmetic import add_product, sigmoid, zeros
from seqbatch.kernels.lanewise import load_first, store_first, total
from seqbatch.kernels.simd import LANES, load, round_up, store, zero_like
from seqbatch.kernels.threads import borrowing_kernel, inline, kernel, run_in_chunks

_BLOCK_ROWS, _PART_ROWS = 48, 1536


def residuals(r: Regression, ratio: bool) -> Residuals:
    (_, batch, frames, observed), (networks, nodes) = r.x.shape, r.bias.shape
    widths = (observed,), (nodes - observed,), (nodes - observed,), ()
    out = Residuals(*(r.x.new_empty(networks * batch, frames - 1, *width) for width in widths))
    _run(_residuals, r, ratio, *(tensor.flatten(0, 1) for tensor in out))
    return out


def products(
    r: Regression, residual: Tensor, z: Tensor, inner: Tensor, upstream: Tensor, wanted: bool
) -> Products:
    (networks, nodes), parts, new = r.bias.shape, _parts(r), r.x.new_empty
    sums, squares = new(networks, parts, nodes, nodes + 1), new(networks, parts, r.x.shape[3])
    innovations = new(networks, r.x.shape[1] * z.shape[1] * wanted, nodes)
    tensors = residual, z, inner, upstream, sums, squares, innovations
    _run(_products, r, wanted, *(tensor.flatten(0, 1) for tensor in tensors))
    return Products(sums.sum(1) if parts > 1 else sums[:, 0], squares.sum(1), innovations)


def _parts(r: Regression) -> int:
    return -(-r.x.shape[1] * r.steps.shape[1] // _PART_ROWS)


def _run(function: Any, r: Regression, option: bool, *tensors: Tensor) -> None:
    arrays = [tensor.numpy(force=True) for tensor in (*r, *tensors)]
    work, parts = tensors[0].numel() * (r.bias.shape[1] + 40), _parts(r)
    run_in_chunks(function, len(r.bias) * parts, work, parts, option, *arrays)


@kernel
def _residuals(
    begin: int, end: int, parts: int, ratio: bool, x: Any, x_rows: Any, bias: Any, weight: Any,
    scale: Any, steps: Any, residual: Any, drive: Any, evidence: Any, common: Any,
) -> None:  # fmt: skip
    (_, batch, frames, observed), nodes = x.shape, bias.shape[1]
    hidden, length = nodes - observed, frames - 1
    columns, readout = _matrix(observed, nodes, x), _matrix(observed, hidden, x)
    block, drift = _matrix(_BLOCK_ROWS, observed, x), _matrix(_BLOCK_ROWS, nodes, x)
    projected = _matrix(_BLOCK_ROWS, hidden, x)
    for item in range(begin, end):
        n, part = divmod(item, parts)
        own, last = x[x_rows[n]], min((part + 1) * _PART_ROWS, batch * length)
        _transpose(weight[n], 0, hidden, nodes, observed, columns)
        for i in range(observed):
            _copy(weight[n], hidden + i, 0, readout, i, 0, hidden, 1)
        for first in range(part * _PART_ROWS, last, _BLOCK_ROWS):
            rows, at = min(_BLOCK_ROWS, last - first), n * batch * length + first
            _activities(own, first, rows, block, 0)
            for i in range(rows):
                _copy(bias, n, 0, drift, i, 0, nodes, 1)
            add_product(drift, block, columns, rows)
            for i in range(rows):
                b, t = _divide(first + i, length)
                m, terms = _divide(n * batch + b, len(steps))[1], zero_like(x)
                decay, inverse_spread, reach = steps[m, t, 0], steps[m, t, 1], steps[m, t, 2]
                for j in range(0, observed, LANES):
                    left = observed - j
                    unit = load_first(scale, (n, j), left, 0)
                    before = load_first(own, (b, t, j), left, 0)
                    move = load_first(own, (b, t + 1, j), left, 0) - decay * before
                    predicted = reach * unit * load_first(drift, (i, hidden + j), left, 0)
                    error = inverse_spread * unit * move - predicted
                    store(block, (i, j), error * unit)
                    store_first(residual, (at + i, j), left, error)
                    term = predicted * (error + 0.5 * predicted) if ratio else -0.5 * error * error
                    terms = terms + term
                common[at + i] = total(terms)
                _copy(drift, i, 0, drive, at + i, 0, hidden, 1)
            _multiply(projected, block, readout, rows)
            for i in range(rows):
                _copy(projected, i, 0, evidence, at + i, 0, hidden, 1)


@kernel
def _products(
    begin: int, end: int, parts: int, wanted: bool, x: Any, x_rows: Any, bias: Any, weight: Any,
    scale: Any, steps: Any, residual: Any, z: Any, inner: Any, upstream: Any, sums: Any,
    squares: Any, innovations: Any,
) -> None:  # fmt: skip
    (_, batch, frames, observed), nodes = x.shape, bias.shape[1]
    hidden, length = nodes - observed, frames - 1
    readout, explained = _matrix(hidden, observed, x), _matrix(_BLOCK_ROWS, observed, x)
    regressors, block = _matrix(_BLOCK_ROWS, nodes + 1, x), _matrix(_BLOCK_ROWS, nodes, x)
    for item in range(begin, end):
        n, part = divmod(item, parts)
        last = min((part + 1) * _PART_ROWS, batch * length)
        outer, square = _matrix(round_up(nodes, LANES), nodes + 1, x), _matrix(1, observed, x)
        _transpose(weight[n], hidden, 0, observed, hidden, readout)
        for first in range(part * _PART_ROWS, last, _BLOCK_ROWS):
            rows, at = min(_BLOCK_ROWS, last - first), n * batch * length + first
            _activities(x[x_rows[n]], first, rows, regressors, 1 + hidden)
            for i in range(rows):
                regressors[i, 0] = 1
                _copy(z, at + i, 0, regressors, i, 1, hidden, 1)
            _multiply(explained, regressors[:, 1:], readout, rows)
            for i in range(rows):
                m, t = _divide(at + i, length)
                up, reach = upstream[m, 0], steps[_divide(m, len(steps))[1], t, 2]
                _copy(inner, at + i, 0, block, i, 0, hidden, up)
                for j in range(0, observed, LANES):
                    left = observed - j
                    unit = reach * load_first(scale, (n, j), left, 0)
                    noise = load_first(residual, (at + i, j), left, 0)
                    noise = noise - unit * load(explained, (i, j))
                    store(square, (0, j), load(square, (0, j)) + up * noise * noise)
                    store_first(block, (i, hidden + j), left, up * unit * noise)
                if wanted:
                    _copy(block, i, 0, innovations, at + i, 0, nodes, 1)
            add_product(outer, block.T, regressors[:rows], nodes)
        for i in range(nodes):
            _copy(outer, i, 0, sums[item], i, 0, nodes + 1, 1)
        _copy(square, 0, 0, squares, item, 0, observed, 1)


@inline
def _divide(a: int, b: int) -> tuple[Any, Any]:
    """`divmod` without its tests for signs and zero."""
    quotient = np.intp(np.uintp(a) // np.uintp(b))
    return quotient, a - quotient * b


@inline
def _matrix(rows: int, columns: int, like: Any) -> Any:
    return zeros(1, rows, round_up(columns, LANES), like)[0]


@inline
def _multiply(out: Any, left: Any, right: Any, rows: int) -> None:
    for i in range(rows):
        for j in range(0, out.shape[1], LANES):
            store(out, (i, j), zero_like(out))
    add_product(out, left, right, rows)


@borrowing_kernel
def _activities(x: Any, first: int, rows: int, out: Any, column: int) -> None:
    """The sigmoid of the frames that begin the steps from `first` on."""
    for i in range(rows):
        b, t = _divide(first + i, x.shape[1] - 1)
        for j in range(0, x.shape[2], LANES):
            left = x.shape[2] - j
            store_first(out, (i, column + j), left, sigmoid(load_first(x, (b, t, j), left, 0)))


@inline
def _copy(
    source: Any, row: int, column: int, out: Any, to_row: int, to: int, count: int, factor: Any
) -> None:
    for j in range(0, count, LANES):
        lanes = factor * load_first(source, (row, column + j), count - j, 0)
        store_first(out, (to_row, to + j), count - j, lanes)


@borrowing_kernel
def _transpose(matrix: Any, row: int, column: int, rows: int, columns: int, out: Any) -> None:
    for i in range(rows):
        for j in range(columns):
            out[j, i] = matrix[row + i, column + j]
