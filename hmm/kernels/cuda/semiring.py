"""Sums, maxima and draws over logarithms, for Triton kernels.

Logarithms may be float64 where the inputs are not. Only differences go through exp and log, at
the inputs' precision, `dtype`.
"""
# mypy: allow-untyped-defs

import triton
import triton.language as tl

NOTHING = tl.constexpr(float("-inf"))


@triton.jit
def level(x, axis: tl.constexpr):
    """The maximum, or 0 where all is −∞, so that it can be subtracted."""
    top = tl.max(x, axis)
    return tl.where(top > NOTHING, top, 0.0)


@triton.jit
def combine(x, axis: tl.constexpr, dtype: tl.constexpr, BEST: tl.constexpr):
    """The maximum if `BEST`, and otherwise log Σ exp."""
    if BEST:
        return tl.max(x, axis)
    else:
        top = level(x, axis)
        return top + tl.log(tl.sum(tl.exp((x - tl.expand_dims(top, axis)).to(dtype)), axis))


@triton.jit
def best_index(x, axis: tl.constexpr):
    """The first maximum. Threads could disagree on it if there were a NaN."""
    return tl.argmax(tl.where(x > NOTHING, x, NOTHING), axis)


@triton.jit
def choose(options, uniform, inside):
    """In each row, the first best option; or with `uniform`, the one that its number points to."""
    if uniform is None:
        return best_index(options, 1)
    else:
        mass = tl.exp(options - level(options, 1)[:, None])
        cumulative = tl.cumsum(mass, 1)
        mark = tl.load(uniform, inside, 0.0) * tl.max(tl.where(mass > 0, cumulative, 0.0), 1)
        return tl.argmax(((cumulative > mark[:, None]) & (mass > 0)).to(tl.int32), 1)


@triton.jit
def is_bad(x):
    """1 at NaN and +∞. A maximum would pass over a NaN."""
    return tl.where(x < -NOTHING, 0, 1)


@triton.jit
def accumulate(top, summed, options, BEST: tl.constexpr):
    """Adds the options along axis 1 to a running maximum, and to Σ exp(option − maximum)."""
    higher = tl.maximum(top, tl.max(options, 1))
    if not BEST:
        base = tl.where(higher > NOTHING, higher, 0.0)
        summed *= tl.exp((top - base).to(summed.dtype))
        summed += tl.sum(tl.exp((options - tl.expand_dims(base, 1)).to(summed.dtype)), 1)
    return higher, summed
