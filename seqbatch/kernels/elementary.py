"""exp and log for Numba kernels, of numbers or of `Lanes`, within a few roundings of the truth.

They are plain arithmetic, so a loop over them vectorises. exp also comes in two parts,
mantissa · 2^exponent, which hold numbers far outside the range of a float. Exponents are whole
floats.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.polynomial import Chebyshev, Polynomial

from seqbatch.kernels.lanewise import _call, _format, _lanewise, _larger, _smaller, _suffix
from seqbatch.kernels.threads import inline

_LN2_HIGH = 355 / 512  # short enough that a whole number times it is exact
_LN2_LOW = -2.1219444005469058277e-4


@intrinsic
def exp(_: Any, x: Any) -> Any:
    """eˣ, with x clamped to ±87 (±708 in float64), so that it is never 0 or infinite."""

    def emit(builder: Any, x: Any) -> Any:
        limit = math.floor(-math.log(_format(x.type).tiny))
        x = _smaller(builder, x.type(limit), _larger(builder, x.type(-limit), x))
        n = _nearest_exponent(builder, x)
        return builder.fmul(_exp_series(builder, _remainder(builder, x, n)), _power(builder, n))

    return _lanewise(emit, x)


@intrinsic
def log(_: Any, x: Any) -> Any:
    """The natural logarithm of a positive number that is neither subnormal nor infinite."""

    def emit(builder: Any, x: Any) -> Any:
        floats, bits, one = _format(x.type), _bits(x.type), x.type(1)
        own, root_half = (builder.bitcast(y, bits) for y in (x, x.type(math.sqrt(0.5))))
        n = builder.ashr(builder.sub(own, root_half), bits(floats.nmant))
        m = builder.bitcast(builder.sub(own, builder.shl(n, bits(floats.nmant))), x.type)
        ratio = builder.fdiv(builder.fsub(m, one), builder.fadd(m, one))  # m is from √½ to √2
        terms = [2 / (2 * k + 1) for k in range(5 if floats.bits == 32 else 11)]
        series = builder.fmul(ratio, _series(builder, terms, builder.fmul(ratio, ratio)))
        return _multiply_add(builder, builder.sitofp(n, x.type), x.type(math.log(2)), series)

    return _lanewise(emit, x)


@intrinsic
def exp_exponent(_: Any, x: Any) -> Any:
    """The whole number n for which eˣ = m · 2ⁿ has m nearest to 1. It is −∞ where x is."""
    return _lanewise(_nearest_exponent, x)


@intrinsic
def exp_mantissa(_: Any, x: Any, exponent: Any) -> Any:
    """The m in eˣ = m · 2ⁿ, given n from `exp_exponent`. It is always between 1/e and e."""

    def emit(builder: Any, x: Any, n: Any) -> Any:
        rest = _larger(builder, _remainder(builder, x, n), x.type(-1))
        return _exp_series(builder, _smaller(builder, rest, x.type(1)))

    return _lanewise(emit, x, exponent)


@intrinsic
def power_of_two(_: Any, exponent: Any) -> Any:
    """2ⁿ for whole numbers n ≤ 0. It is 0 where that would underflow, and where n is NaN."""

    def emit(builder: Any, n: Any) -> Any:
        return _power(builder, _larger(builder, n, n.type(1 - _format(n.type).maxexp)))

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
def sqrt(_: Any, x: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        return _call(builder, f"llvm.sqrt.{_suffix(x.type)}", x.type, x)

    return _lanewise(emit, x)


@intrinsic
def sigmoid(_: Any, x: Any) -> Any:
    """1 / (1 + e⁻ˣ), with x clamped to ±40 so that no product is subnormal, which is slow.

    It needs fewer digits of a tiny e⁻ˣ than `exp` gives, and so takes half the time.
    """

    def emit(builder: Any, x: Any) -> Any:
        floats, bits, one = _format(x.type), _bits(x.type), x.type(1)
        x = _smaller(builder, x.type(40), _larger(builder, x.type(-40), x))
        # e⁻ˣ = 2ⁿ · 2ʳ. Adding `offset` rounds to n, and leaves its biased form in the lowest bits.
        slope, offset = x.type(-1 / math.log(2)), x.type(2**floats.nmant + floats.maxexp - 1)
        biased = _multiply_add(builder, x, slope, offset)
        rest = _multiply_add(builder, x, slope, builder.fsub(offset, biased))
        power = builder.shl(builder.bitcast(biased, bits), bits(floats.nmant))
        fit = Chebyshev.interpolate(np.exp2, 5 if floats.bits == 32 else 11, domain=(-0.5, 0.5))
        series = _estrin(builder, [*fit.convert(kind=Polynomial).coef], rest)
        return builder.fdiv(
            one, _multiply_add(builder, series, builder.bitcast(power, x.type), one)
        )

    return _lanewise(emit, x)


@inline
def polynomial(coefficients: Any, x: Any) -> Any:
    """Horner's rule, highest power first."""
    total = coefficients[0]
    for k in range(1, len(coefficients)):
        total = total * x + coefficients[k]
    return total


def _nearest_exponent(builder: Any, x: Any) -> Any:
    octaves = builder.fmul(x, x.type(1 / math.log(2)))
    return _call(builder, f"llvm.rint.{_suffix(x.type)}", x.type, octaves)


def _remainder(builder: Any, x: Any, n: Any) -> Any:
    """x − n ln 2"""
    rest = _multiply_add(builder, n, x.type(-_LN2_HIGH), x)
    return _multiply_add(builder, n, x.type(-_LN2_LOW), rest)


def _exp_series(builder: Any, x: Any) -> Any:
    terms = 8 if _format(x.type).bits == 32 else 14
    return _series(builder, [1 / math.factorial(k) for k in range(terms)], x)


def _power(builder: Any, n: Any) -> Any:
    floats, bits = _format(n.type), _bits(n.type)
    # The sum has the biased exponent in its lowest bits.
    biased = builder.fadd(n, n.type(2**floats.nmant + floats.maxexp - 1))
    return builder.bitcast(builder.shl(builder.bitcast(biased, bits), bits(floats.nmant)), n.type)


def _series(builder: Any, coefficients: list[float], x: Any) -> Any:
    """Σ coefficients[k] · xᵏ"""
    result = x.type(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = _multiply_add(builder, result, x, x.type(coefficient))
    return result


def _estrin(builder: Any, coefficients: list[float], x: Any) -> Any:
    """`_series` of an even number of terms, in pairs, so that fewer steps wait for each other."""
    pairs = [_series(builder, coefficients[k : k + 2], x) for k in range(0, len(coefficients), 2)]
    result, square = pairs.pop(), builder.fmul(x, x)
    for pair in reversed(pairs):
        result = _multiply_add(builder, result, square, pair)
    return result


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.{_suffix(a.type)}", a.type, a, b, c)


def _bits(kind: Any) -> Any:
    whole = ir.IntType(_format(kind).bits)
    return ir.VectorType(whole, kind.count) if isinstance(kind, ir.VectorType) else whole
