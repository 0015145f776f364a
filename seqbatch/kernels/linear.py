"""The kernels of `seqbatch.linear`. Each multiplies a block of rows at a time, in the cache."""

from typing import Any

from torch import Tensor

from seqbatch.kernels.lanewise import prefetch
from seqbatch.kernels.matrices import copy, multiply, scratch
from seqbatch.kernels.native import LANES, load_first
from seqbatch.kernels.simd import store
from seqbatch.kernels.threads import kernel, run_in_chunks

_ROWS, _DEPTH = 48, 128  # of a block: as rows of the result, and as terms of its sums


def run_project(x: Tensor, mean: Tensor, matrix: Tensor, out: Tensor) -> None:
    arrays = [tensor.contiguous().numpy() for tensor in (x, mean[None], matrix, out)]
    run_in_chunks(_project, len(x), x.numel() * matrix.shape[1] // 8, *arrays)


def run_lower_grams(rows: Tensor, size: int, out: Tensor) -> None:
    """For each part of `size` rows, the lower triangle of its products."""
    work = rows.numel() * rows.shape[1] // 8
    run_in_chunks(_lower_grams, len(out), work, size, rows.contiguous().numpy(), out.numpy())


@kernel
def _project(begin: int, end: int, x: Any, mean: Any, matrix: Any, out: Any) -> None:
    depth, columns = matrix.shape
    block, right = scratch(_ROWS, depth, x), scratch(depth, columns, x)
    result = scratch(_ROWS, columns, x)
    copy(matrix, depth, columns, right)
    for first in range(begin, end, _ROWS):
        rows = min(_ROWS, end - first)
        for i in range(rows):
            for j in range(0, depth, LANES):
                prefetch(x, (first + _ROWS + i, j))
                centre = load_first(mean, (0, j), depth - j, 0)
                store(block, (i, j), load_first(x, (first + i, j), depth - j, 0) - centre)
        multiply(result, block, right, rows, depth, columns, 0, False)
        copy(result, rows, columns, out[first:])


@kernel
def _lower_grams(begin: int, end: int, size: int, x: Any, out: Any) -> None:
    width = x.shape[1]
    block, sums = scratch(_DEPTH, width, x), scratch(width, width, x)
    for part in range(begin, end):
        start, stop = part * size, min((part + 1) * size, len(x))
        for first in range(start, stop, _DEPTH):
            depth = min(_DEPTH, stop - first)
            copy(x[first:], depth, width, block)
            for i in range(0, width, _ROWS):
                rows = min(_ROWS, width - i)
                multiply(sums[i:], block.T[i:], block, rows, depth, i + rows, 0, first > start)
        copy(sums, width, width, out[part])
