"""exp and log of `Lanes`, in two parts: x = mantissa · 2^exponent.

Kept apart, the two hold numbers far outside the range of a float. Exponents are whole floats.
"""

import math
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from seqbatch.kernels.lanewise import _call, _format, _lanewise, _larger, _smaller, _suffix
from seqbatch.kernels.simd import LANES

_LN2_HIGH = 355 / 512  # short enough that a whole number times it is exact
_LN2_LOW = -2.1219444005469058277e-4


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.{_suffix(a.type)}", a.type, a, b, c)


def _series(builder: Any, coefficients: list[float], x: Any) -> Any:
    """Σ coefficients[k] · xᵏ"""
    result = x.type(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = _multiply_add(builder, result, x, x.type(coefficient))
    return result


def _bits(vector: Any) -> Any:
    return ir.VectorType(ir.IntType(_format(vector).bits), LANES)


@intrinsic
def power_of_two(_: Any, exponent: Any) -> Any:
    """2ⁿ for whole numbers n ≤ 0. It is 0 where that would underflow, and where n is NaN."""

    def emit(builder: Any, n: Any) -> Any:
        floats, bits = _format(n.type), _bits(n.type)
        bias = floats.maxexp - 1
        # The sum has the biased exponent in its lowest bits.
        biased = builder.fadd(_larger(builder, n, n.type(-bias)), n.type(2**floats.nmant + bias))
        return builder.bitcast(
            builder.shl(builder.bitcast(biased, bits), bits(floats.nmant)), n.type
        )

    return _lanewise(emit, exponent)


@intrinsic
def mantissa_of(_: Any, positive: Any) -> Any:
    """The m in x = m · 2ⁿ, with 1 ≤ m < 2."""

    def emit(builder: Any, x: Any) -> Any:
        bits = _bits(x.type)
        fraction = builder.and_(builder.bitcast(x, bits), bits(2 ** _format(x.type).nmant - 1))
        return builder.bitcast(builder.or_(fraction, builder.bitcast(x.type(1), bits)), x.type)

    return _lanewise(emit, positive)


@intrinsic
def exponent_of(_: Any, positive: Any) -> Any:
    """The n in x = m · 2ⁿ, with 1 ≤ m < 2."""

    def emit(builder: Any, x: Any) -> Any:
        floats, bits = _format(x.type), _bits(x.type)
        biased = builder.lshr(builder.bitcast(x, bits), bits(floats.nmant))
        return builder.sitofp(builder.sub(biased, bits(floats.maxexp - 1)), x.type)

    return _lanewise(emit, positive)


@intrinsic
def exp_exponent(_: Any, logarithm: Any) -> Any:
    """The whole number n for which eˣ = m · 2ⁿ has m nearest to 1. It is −∞ where x is."""

    def emit(builder: Any, x: Any) -> Any:
        octaves = builder.fmul(x, x.type(1 / math.log(2)))
        return _call(builder, f"llvm.rint.{_suffix(x.type)}", x.type, octaves)

    return _lanewise(emit, logarithm)


@intrinsic
def exp_mantissa(_: Any, logarithm: Any, exponent: Any) -> Any:
    """The m in eˣ = m · 2ⁿ, given n from `exp_exponent`. It is always between 1/e and e."""

    def emit(builder: Any, x: Any, n: Any) -> Any:
        rest = _multiply_add(builder, n, x.type(-_LN2_HIGH), x)
        rest = _multiply_add(builder, n, x.type(-_LN2_LOW), rest)
        rest = _smaller(builder, _larger(builder, rest, x.type(-1)), x.type(1))
        terms = 8 if _format(x.type).bits == 32 else 14
        return _series(builder, [1 / math.factorial(k) for k in range(terms)], rest)

    return _lanewise(emit, logarithm, exponent)


@intrinsic
def log_mantissa(_: Any, mantissa: Any) -> Any:
    """The natural logarithm of numbers from 1 to 2."""

    def emit(builder: Any, m: Any) -> Any:
        root = m.type(math.sqrt(2))
        ratio = builder.fdiv(builder.fsub(m, root), builder.fadd(m, root))
        terms = 5 if _format(m.type).bits == 32 else 11
        series = _series(
            builder, [2 / (2 * k + 1) for k in range(terms)], builder.fmul(ratio, ratio)
        )
        return _multiply_add(builder, series, ratio, m.type(math.log(2) / 2))

    return _lanewise(emit, mantissa)
