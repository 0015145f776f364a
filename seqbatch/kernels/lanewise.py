"""More operations on `Lanes`: partial rows, comparisons and reductions.

They are written as LLVM instructions, which Numba need not compile one by one.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from seqbatch.kernels.simd import LANES, Lanes, _address, _as_lanes

_INDEX = ir.IntType(32)


def _lanewise(emit: Any, *kinds: Any) -> Any:
    """An intrinsic `emit(builder, *vectors)` of lanes and numbers, or of one number alone."""
    lanes = next((kind for kind in kinds if isinstance(kind, Lanes)), None)
    if lanes is None:
        (number,) = kinds
        return number(number), lambda context, builder, signature, given: emit(builder, *given)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, kinds, strict=True)
        return emit(builder, *(_as_lanes(context, builder, *pair, lanes) for pair in pairs))

    return lanes(*kinds), generate


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _format(kind: Any) -> Any:
    single = isinstance(getattr(kind, "element", kind), ir.FloatType)
    return np.finfo(np.float32 if single else np.float64)


def _suffix(kind: Any) -> str:
    return (f"v{kind.count}" if isinstance(kind, ir.VectorType) else "") + f"f{_format(kind).bits}"


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _picks(lanes: Iterable[int]) -> Any:
    indices = [_INDEX(lane) for lane in lanes]
    return ir.VectorType(_INDEX, len(indices))(indices)


def _first_lanes(context: Any, builder: Any, count: Any, kind: Any, width: int) -> Any:
    limit = _as_lanes(context, builder, count, kind, Lanes(types.int32, width))
    return builder.icmp_signed("<", _picks(range(width)), limit)


def full_like_of(width: int) -> Any:
    @intrinsic
    def full_like(_: Any, array: Any, number: Any) -> Any:
        """`number` in every lane, at the array's precision."""

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _as_lanes(context, builder, arguments[1], number, signature.return_type)

        return Lanes(array.dtype, width)(array, number), emit

    return full_like


full_like = full_like_of(LANES)


def broadcast_of(width: int) -> Any:
    @intrinsic
    def broadcast(_: Any, array: Any, index: Any) -> Any:
        """`array[index]` in every lane. The index must not be negative."""

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = _address(context, builder, signature, arguments, width)
            element = context.get_value_type(array.dtype)
            number = builder.load(builder.bitcast(address, element.as_pointer()))
            return _as_lanes(context, builder, number, array.dtype, signature.return_type)

        return Lanes(array.dtype, width)(array, index), emit

    return broadcast


broadcast = broadcast_of(LANES)


def load_first_of(width: int) -> Any:
    @intrinsic
    def load_first(_: Any, array: Any, index: Any, count: Any, fill: Any) -> Any:
        """`load` that reads at most `count` numbers, and has `fill` in the other lanes."""

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = _address(context, builder, signature, arguments, width)
            mask = _first_lanes(context, builder, arguments[2], count, width)
            rest = _as_lanes(context, builder, arguments[3], fill, signature.return_type)
            name = f"llvm.masked.load.{_suffix(rest.type)}.p0"
            return _call(builder, name, rest.type, address, _INDEX(4), mask, rest)

        return Lanes(array.dtype, width)(array, index, count, fill), emit

    return load_first


load_first = load_first_of(LANES)


@intrinsic
def store_first(_: Any, array: Any, index: Any, count: Any, value: Any) -> Any:
    """`store` that writes at most `count` numbers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, value.width)
        mask = _first_lanes(context, builder, arguments[2], count, value.width)
        name = f"llvm.masked.store.{_suffix(arguments[3].type)}.p0"
        _call(builder, name, ir.VoidType(), arguments[3], address, _INDEX(4), mask)

    return types.none(array, index, count, Lanes(array.dtype, value.width)), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Begin to bring `array[index]` into the cache. It may lie outside the array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(
            _address(context, builder, signature, arguments, LANES), cgutils.voidptr_t
        )
        to_read, second_level, of_data = _INDEX(0), _INDEX(2), _INDEX(1)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, to_read, second_level, of_data)

    return types.none(array, index), emit


@intrinsic
def accumulate(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Add `value` to the numbers from `array[index]` on, which may be of higher precision."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, value.width)
        before = builder.load(address, align=4)
        builder.store(builder.fadd(before, builder.fpext(arguments[2], before.type)), address, 4)

    return types.none(array, index, value), emit


@intrinsic
def transpose(_: Any, array: Any, index: Any) -> Any:
    """Transpose in place the square of `LANES` adjacent vectors from `array[index]` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first, half = _address(context, builder, signature, arguments, LANES), LANES // 2
        addresses = [builder.gep(first, [_INDEX(row)]) for row in range(LANES)]
        rows = [builder.load(address, align=4) for address in addresses]
        zips = [_picks(start + k // 2 + k % 2 * LANES for k in range(LANES)) for start in (0, half)]
        for _round in range(half.bit_length()):  # of perfect shuffles
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [builder.shuffle_vector(a, b, picks) for a, b in pairs for picks in zips]
        for row, address in zip(rows, addresses, strict=True):
            builder.store(row, address, 4)

    return types.none(array, index), emit


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The larger in each lane; `b` where either is NaN."""
    return _lanewise(_larger, a, b)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """The smaller in each lane; `b` where either is NaN."""
    return _lanewise(_smaller, a, b)


@intrinsic
def where_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a > b, and `otherwise` in the rest."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)

    return _lanewise(emit, a, b, then, otherwise)


def _fold(builder: Any, vector: Any, combine: Any) -> Any:
    """Combine a vector's halves until one number is left."""
    while (half := vector.type.count // 2) > 0:
        halves = [_picks(range(start, start + half)) for start in (0, half)]
        vector = combine(*(builder.shuffle_vector(vector, vector, picks) for picks in halves))
    return builder.extract_element(vector, _INDEX(0))


def _reduction(combine: Any) -> Any:
    @intrinsic
    def reduce(_: Any, lanes: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _fold(builder, arguments[0], partial(combine, builder))

        return lanes.dtype(lanes), emit

    return reduce


largest = _reduction(_larger)
smallest = _reduction(_smaller)
total = _reduction(lambda builder, a, b: builder.fadd(a, b))
