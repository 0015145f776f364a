"""What the Numba kernels share: aligned scratch matrices, their products, and the sigmoid."""

from typing import Any

import numpy as np

from seqbatch.kernels.elementary import exp
from seqbatch.kernels.lanewise import broadcast, maximum
from seqbatch.kernels.simd import LANES, ROWS, load, store, zero_like
from seqbatch.kernels.threads import borrowing_kernel, inline, kernel


@kernel
def zeros(count: int, rows: int, columns: int, like: Any) -> Any:
    """Matrices that start on a cache line: lanes that straddle two take twice as long to load."""
    size = count * rows * columns
    flat = np.zeros(size + 2 * LANES, like.dtype)  # and room to read whole lanes at the end
    skip = -np.intp(flat.ctypes.data) % 64 // like.itemsize
    return flat[skip : skip + size].reshape(count, rows, columns)


@inline
def sigmoid(lanes: Any) -> Any:
    return 1 / (1 + exp(0 - maximum(-40, lanes)))  # below −40 lie only slow subnormal products


@borrowing_kernel
def add_product(out: Any, left: Any, right: Any, rows: int) -> None:
    """out[:rows] += left[:rows] @ right, with `rows` rounded up to a multiple of 2 · `ROWS`."""
    for j in range(0, out.shape[1], LANES):
        for i in range(0, rows, 2 * ROWS):
            upper, lower = two_products(left, right, i, right, i + ROWS, j)
            for row in range(ROWS):
                above, below = (i + row, j), (i + ROWS + row, j)
                store(out, above, load(out, above) + upper[row])
                store(out, below, load(out, below) + lower[row])


@inline
def two_products(a: Any, b: Any, row: int, c: Any, other_row: int, column: int) -> Any:
    """Two of `product`, with b and with c, in one loop whose eight sums hide each other's delay."""
    zero = zero_like(b)
    ab = ac = zero, zero, zero, zero
    for k in range(len(b)):
        ab = _add_column(ab, a, row, k, load(b, (k, column)))
        ac = _add_column(ac, a, other_row, k, load(c, (k, column)))
    return ab, ac


@inline
def _add_column(total: Any, a: Any, row: int, k: int, lanes: Any) -> Any:
    return (
        total[0] + broadcast(a, (row, k)) * lanes,
        total[1] + broadcast(a, (row + 1, k)) * lanes,
        total[2] + broadcast(a, (row + 2, k)) * lanes,
        total[3] + broadcast(a, (row + 3, k)) * lanes,
    )
