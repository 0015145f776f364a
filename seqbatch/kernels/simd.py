"""Sixteen floats as one value in Numba kernels, which LLVM maps to the machine's vector registers.

The loops in a recursion's step are too short for the compiler to vectorise them by itself.
`Lanes` add, subtract, multiply and divide with each other and with numbers. The functions that make
them can be had for another width too: see `native`.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from seqbatch.kernels.threads import inline

LANES = 16
ROWS = 4  # of a `product`: enough independent sums to keep the multipliers busy


class Lanes(types.Type):
    def __init__(self, dtype: types.Float, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(name=f"Lanes({dtype}, {width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, width: int) -> Any:
    """Where `array[index]` is, for an intrinsic whose arguments start with `array, index`."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    index = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True)
    ]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    vector = context.get_value_type(Lanes(array_type.dtype, width))
    return builder.bitcast(pointer, vector.as_pointer())


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    number = context.cast(builder, value, kind, lanes.dtype)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), lanes.width)(None))


def load_of(width: int) -> Any:
    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        """The `width` numbers from `array[index]` on. They must be adjacent and in the array."""

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(_address(context, builder, signature, arguments, width), align=4)

        return Lanes(array.dtype, width)(array, index), emit

    return load


load = load_of(LANES)


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write `value` from `array[index]` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, value.width)
        builder.store(arguments[2], address, align=4)

    return types.none(array, index, Lanes(array.dtype, value.width)), emit


def zero_like_of(width: int) -> Any:
    @intrinsic
    def zero_like(_: Any, array: Any) -> Any:
        """Lanes of zeros, of the array's precision."""

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return context.get_value_type(signature.return_type)(None)

        return Lanes(array.dtype, width)(array), emit

    return zero_like


zero_like = zero_like_of(LANES)


def _define_arithmetic(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, Lanes) else right

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            a = _as_lanes(context, builder, arguments[0], left, lanes)
            b = _as_lanes(context, builder, arguments[1], right, lanes)
            return getattr(builder, instruction)(a, b, flags=["contract"])

        return lanes(left, right), emit

    @overload(operation, jit_options={"forceinline": True})
    def _(left, right):  # type: ignore[no-untyped-def]  # Numba wants the signatures identical
        if isinstance(left, Lanes) or isinstance(right, Lanes):
            return lambda left, right: apply(left, right)


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
_define_arithmetic(operator.truediv, "fdiv")


@inline
def product(a: Any, b: Any, row: int, column: int, depth: int) -> Any:
    """`a[row : row + ROWS, :depth] @ b[:depth, column : column + LANES]`, as a tuple of rows."""
    first = second = third = fourth = zero_like(b)
    for k in range(depth):
        lanes = load(b, (k, column))
        first = first + _at(a, row, k) * lanes
        second = second + _at(a, row + 1, k) * lanes
        third = third + _at(a, row + 2, k) * lanes
        fourth = fourth + _at(a, row + 3, k) * lanes
    return first, second, third, fourth


@inline
def _at(matrix: Any, row: int, column: int) -> Any:
    # Unsigned indices spare Numba's test for negative ones.
    return matrix[types.uintp(row), types.uintp(column)]


@inline
def round_up(count: int, multiple: int) -> int:
    return (count + multiple - 1) // multiple * multiple
