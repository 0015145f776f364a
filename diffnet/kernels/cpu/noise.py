"""Standard normal numbers as a function of (seed, key, step, column), for the CPU kernel.

Philox 4×32 turns the counter (column, step // 4, key) into four random words, and the Box-Muller
transform turns those into the numbers of four steps. The Triton kernel does the same.
"""

import math
from typing import Any

import numpy as np
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import uint32 as u32
from numpy import uint64 as u64
from torch import Tensor

from seqbatch.kernels.elementary import log, polynomial
from seqbatch.kernels.threads import borrowing_kernel, inline, kernel, run_in_chunks

_SINE = tuple(f32((-1) ** k / math.factorial(2 * k + 1)) for k in range(5, -1, -1))
_COSINE = tuple(f32((-1) ** k / math.factorial(2 * k)) for k in range(6, -1, -1))


@inline
def philox(a: Any, b: Any, c: Any, d: Any, seed: Any) -> Any:
    low, high = u32(seed), u32(seed >> 32)
    for _ in range(10):
        first, second = u64(a) * u64(0xD2511F53), u64(c) * u64(0xCD9E8D57)
        a, b = u32(u32(second >> u64(32)) ^ b ^ low), u32(second)
        c, d = u32(u32(first >> u64(32)) ^ d ^ high), u32(first)
        low, high = u32(low + u32(0x9E3779B9)), u32(high + u32(0xBB67AE85))
    return a, b, c, d


@inline
def box_muller(a: Any, b: Any) -> Any:
    uniform = (f32(i32(a >> u32(1))) + f32(0.5)) * f32(2.0**-31)
    radius = np.sqrt(f32(-2) * log(uniform))
    half = f32(i32(b)) * f32(math.pi * 2.0**-32)  # half the angle, where short series are exact
    sine, cosine = half * polynomial(_SINE, half * half), polynomial(_COSINE, half * half)
    return radius * (cosine - sine) * (cosine + sine), radius * f32(2) * sine * cosine


@borrowing_kernel
def four_steps(out: Any, row: int, seed: int, key: int, quarter: int, column: int) -> None:
    """Fill four rows of `out` with the steps from 4 · quarter on, and the columns from `column`."""
    first, second, third, fourth = out[row], out[row + 1], out[row + 2], out[row + 3]
    for i in range(out.shape[1]):
        a, b, c, d = philox(u32(column + i), u32(quarter), u32(key), u32(key >> 32), seed)
        first[i], second[i] = box_muller(a, b)
        third[i], fourth[i] = box_muller(c, d)


def fill_noise(seed: Tensor, keys: Tensor, first: int, out: Tensor) -> None:
    arguments = int(seed), keys.numpy(), first, out.numpy()
    run_in_chunks(_fill, len(keys), 100 * out.numel(), *arguments)


@kernel
def _fill(begin: int, end: int, seed: int, keys: Any, first: int, out: Any) -> None:
    rows = np.empty((4, out.shape[2]), out.dtype)
    for m in range(begin, end):
        for t in range(out.shape[1]):
            step = first + t
            if t == 0 or step & 3 == 0:
                four_steps(rows, 0, seed, keys[m], step >> 2, 0)
            for i in range(out.shape[2]):
                out[m, t, i] = rows[step & 3, i]
