"""Products of small matrices inside Numba kernels, where a call to BLAS would cost too much.

A product is cut into tiles whose sums stay in vector registers. Tiles are whole, so the matrices
must have room for them, as those from `scratch` do. What lands in that room is meaningless.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from seqbatch.kernels.elementary import _multiply_add
from seqbatch.kernels.lanewise import _fold
from seqbatch.kernels.native import LANES, load
from seqbatch.kernels.simd import Lanes, _as_lanes, round_up, store
from seqbatch.kernels.threads import borrowing_helper, helper

_TALLEST_TILE = 8


@helper
def scratch(rows: int, columns: int, like: Any) -> Any:
    """Zeros of at least this size, with room for whole tiles and for one more vector in a row.

    Rows start on a cache line: lanes that straddle two take twice as long to load.
    """
    rows, columns = rows + _TALLEST_TILE, round_up(columns, LANES) + LANES
    flat = np.zeros(rows * columns + 64, like.dtype)
    skip = -np.intp(flat.ctypes.data) % 64 // like.itemsize
    return flat[skip : skip + rows * columns].reshape(rows, columns)


@borrowing_helper
def copy(source: Any, rows: int, columns: int, out: Any) -> None:
    """out[:rows, :columns] = source[:rows, :columns]. Neither needs any spare room."""
    whole = columns // LANES * LANES
    for i in range(rows):
        for j in range(0, whole, LANES):
            store(out, (i, j), load(source, (i, j)))
        for j in range(np.uintp(whole), np.uintp(columns)):
            out[i, j] = source[i, j]


class _Matrix:
    """Emits the addresses of a matrix's elements, counted from a corner."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any, corner: Any) -> None:
        self.context, self.builder, self.kind, self.corner = context, builder, kind, corner
        self.array = context.make_array(kind)(context, builder, value)
        self.vector = context.get_value_type(Lanes(kind.dtype, LANES))

    def number(self, row: Any, column: Any) -> Any:
        index = [
            self.builder.add(start, start.type(step) if isinstance(step, int) else step)
            for start, step in zip(self.corner, (row, column), strict=True)
        ]
        return cgutils.get_item_pointer(self.context, self.builder, self.kind, self.array, index)

    def lanes(self, row: Any, column: Any) -> Any:
        return self.builder.bitcast(self.number(row, column), self.vector.as_pointer())


def _matrices(context: Any, builder: Any, signature: Any, arguments: Any) -> list[_Matrix]:
    """For an intrinsic whose arguments start with three pairs of a matrix and a corner."""
    matrices = []
    for place in 0, 2, 4:
        values = cgutils.unpack_tuple(builder, arguments[place + 1])
        pairs = zip(values, signature.args[place + 1], strict=True)
        corner = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
        matrices.append(_Matrix(context, builder, signature.args[place], arguments[place], corner))
    return matrices


def _product_tile(rows: int, vectors: int) -> Any:
    """out = left @ right for `rows` rows and `vectors` · `LANES` columns, or out += if `add`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, left, right = _matrices(context, builder, signature, arguments)
        (depth, add), lanes = arguments[6:], Lanes(out.kind.dtype, LANES)
        columns = range(0, vectors * LANES, LANES)
        places = [(i, j) for i in range(rows) for j in columns]
        sums = {place: cgutils.alloca_once_value(builder, out.vector(None)) for place in places}
        with builder.if_then(add):
            for place in places:
                builder.store(builder.load(out.lanes(*place), align=4), sums[place])
        with cgutils.for_range(builder, depth) as loop:
            row = {j: builder.load(right.lanes(loop.index, j), align=4) for j in columns}
            for i in range(rows):
                number = builder.load(left.number(i, loop.index))
                factor = _as_lanes(context, builder, number, lanes.dtype, lanes)
                for j in columns:
                    total = _multiply_add(builder, factor, row[j], builder.load(sums[i, j]))
                    builder.store(total, sums[i, j])
        for place in places:
            builder.store(builder.load(sums[place]), out.lanes(*place), 4)

    @intrinsic
    def tile(_: Any, a: Any, i: Any, b: Any, j: Any, c: Any, k: Any, depth: Any, add: Any) -> Any:
        return types.none(a, i, b, j, c, k, types.intp, types.boolean), emit

    return tile


# AVX2 has 16 registers. Twelve sums leave just enough, and eight hide the delay of an addition.
_four_by_three, _four_by_two = _product_tile(4, 3), _product_tile(4, 2)
_eight_by_one = _product_tile(_TALLEST_TILE, 1)


@borrowing_helper
def multiply(
    out: Any, left: Any, right: Any, rows: int, depth: int, columns: int, lower: int, add: bool
) -> None:
    """out[:rows, :columns] = left[:rows, :depth] @ right[:depth, :columns], or += with `add`.

    `left` may be a transpose. Its first `lower` rows are zero above the diagonal.
    """
    j = 0
    while j < columns:
        vectors = (columns - j + LANES - 1) // LANES
        vectors = 2 if vectors == 4 else min(vectors, 3)
        height = _TALLEST_TILE if vectors == 1 else 4
        i = 0
        while i < rows:
            used = i + height if i + height <= lower else depth
            if vectors == 1:
                _eight_by_one(out, (i, j), left, (i, 0), right, (0, j), used, add)
            elif vectors == 2:
                _four_by_two(out, (i, j), left, (i, 0), right, (0, j), used, add)
            else:
                _four_by_three(out, (i, j), left, (i, 0), right, (0, j), used, add)
            i += height
        j += vectors * LANES


@intrinsic
def _dot_tile(_: Any, a: Any, i: Any, b: Any, j: Any, c: Any, k: Any, vectors: Any) -> Any:
    """out += left @ rightᵀ for four rows of `left` and three of `right`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, left, right = _matrices(context, builder, signature, arguments)
        places = [(i, j) for i in range(4) for j in range(3)]
        sums = {place: cgutils.alloca_once_value(builder, out.vector(None)) for place in places}
        with cgutils.for_range(builder, arguments[6]) as loop:
            column = builder.mul(loop.index, loop.index.type(LANES))
            others = [builder.load(right.lanes(j, column), align=4) for j in range(3)]
            for i in range(4):
                factor = builder.load(left.lanes(i, column), align=4)
                for j, other in enumerate(others):
                    total = _multiply_add(builder, factor, other, builder.load(sums[i, j]))
                    builder.store(total, sums[i, j])
        for place in places:
            total = _fold(builder, builder.load(sums[place]), builder.fadd)
            builder.store(builder.fadd(builder.load(out.number(*place)), total), out.number(*place))

    return types.none(a, i, b, j, c, k, types.intp), emit


@borrowing_helper
def add_dots(
    out: Any, left: Any, right: Any, rows: int, depth: int, columns: int, first: int, lower: int
) -> None:
    """out[:rows, :columns] += left[:rows, :depth] @ right[:columns, first : first + depth]ᵀ.

    `depth` is rounded up to whole vectors. The first `lower` rows get only their lower triangle.
    """
    for i in range(0, rows, 4):
        for j in range(0, i + 4 if i + 4 <= lower else columns, 3):
            _dot_tile(out, (i, j), left, (i, 0), right, (j, first), (depth + LANES - 1) // LANES)
