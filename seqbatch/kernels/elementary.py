"""exp and log for Numba kernels, as plain arithmetic so that a loop over them vectorises.

That holds in float32, where they are within a few roundings of the truth. In float64 they are the
C library's.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from seqbatch.kernels.threads import inline

f32, i32 = np.float32, np.int32

# ln 2 in two parts, the first short enough that a whole number times it is exact.
_LN2_HIGH = f32(355 / 512)
_LN2_LOW = f32(math.log(2) - 355 / 512)
_ROUNDER = f32(1.5 * 2**23)  # adding it leaves the nearest whole number in the low bits
_EXP_SERIES = tuple(f32(1 / math.factorial(k)) for k in range(7, -1, -1))
_ATANH_SERIES = tuple(f32(2 / k) for k in (9, 7, 5, 3, 1))
_ROOT_HALF_BITS = f32(math.sqrt(0.5)).view(i32)


@inline
def polynomial(coefficients: Any, x: Any) -> Any:
    """Horner's rule, highest power first."""
    total = coefficients[0]
    for k in range(1, len(coefficients)):
        total = total * x + coefficients[k]
    return total


def _exp32(x):  # type: ignore[no-untyped-def]  # Numba wants it identical to the overload's
    x = f32(-87) if x < f32(-87) else x
    x = f32(87) if x > f32(87) else x
    shifted = f32(x * f32(1 / math.log(2)) + _ROUNDER)
    power = shifted - _ROUNDER
    rest = x - power * _LN2_HIGH - power * _LN2_LOW
    return polynomial(_EXP_SERIES, rest) * i32((shifted.view(i32) + 127) << 23).view(f32)


def _log32(x):  # type: ignore[no-untyped-def]
    bits = f32(x).view(i32)
    power = i32(i32(bits - _ROOT_HALF_BITS) >> 23)
    mantissa = i32(bits - (power << 23)).view(f32)  # between √½ and √2
    ratio = (mantissa - f32(1)) / (mantissa + f32(1))
    return f32(power) * f32(math.log(2)) + ratio * polynomial(_ATANH_SERIES, ratio * ratio)


def exp(x: Any) -> Any:
    """eˣ. In float32, x is first clamped to ±87, so the result is never 0 or infinite."""
    return math.exp(x)


def log(x: Any) -> Any:
    """The natural logarithm. In float32, x must be finite and at least 2⁻¹²⁶."""
    return math.log(x)


_INLINE = {"forceinline": True, "error_model": "numpy", "fastmath": {"contract"}}


@overload(exp, jit_options=_INLINE)
def _exp(x):  # type: ignore[no-untyped-def]
    return _exp32 if x == types.float32 else lambda x: math.exp(x)


@overload(log, jit_options=_INLINE)
def _log(x):  # type: ignore[no-untyped-def]
    return _log32 if x == types.float32 else lambda x: math.log(x)
