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
from seqbatch.kernels.threads import borrowing_helper, inline, kernel, run_in_chunks

_SINE = tuple(f32((-1) ** k / math.factorial(2 * k + 1)) for k in range(5, -1, -1))
_COSINE = tuple(f32((-1) ** k / math.factorial(2 * k)) for k in range(6, -1, -1))


@inline
def philox(counter: Any, seed: Any) -> Any:
    (a, b, c, d), low, high = counter, u32(seed), u32(seed >> 32)
    for _ in range(10):
        first, second = u64(a) * u64(0xD2511F53), u64(c) * u64(0xCD9E8D57)
        a, b = u32(u32(second >> u64(32)) ^ b ^ low), u32(second)
        c, d = u32(u32(first >> u64(32)) ^ d ^ high), u32(first)
        low, high = u32(low + u32(0x9E3779B9)), u32(high + u32(0xBB67AE85))
    return a, b, c, d


@inline
def _radius(word: Any) -> Any:
    uniform = (f32(i32(word >> u32(1))) + f32(0.5)) * f32(2.0**-31)
    return np.sqrt(f32(-2) * log(uniform))


@inline
def _direction(word: Any) -> Any:
    half = f32(i32(word)) * f32(math.pi * 2.0**-32)  # half the angle, where short series are exact
    sine, cosine = half * polynomial(_SINE, half * half), polynomial(_COSINE, half * half)
    return (cosine - sine) * (cosine + sine), f32(2) * sine * cosine


@borrowing_helper
def four_steps(out: Any, row: int, seed: int, key: int, quarter: int, words: Any) -> None:
    """Fill four rows of `out` with the steps from 4 · quarter on.

    The last of the five rows of `words` says which columns, and the others are overwritten. In
    one long loop, the processor would wait for each result instead of starting the next column.
    """
    for i in range(words.shape[1]):
        counter = words[4, i], u32(quarter), u32(key), u32(key >> 32)
        words[0, i], words[1, i], words[2, i], words[3, i] = philox(counter, seed)
    for pair in range(0, 4, 2):
        first, second, lengths, angles = (
            out[row + pair],
            out[row + pair + 1],
            words[pair],
            words[pair + 1],
        )
        for i in range(words.shape[1]):
            first[i] = _radius(lengths[i])
        for i in range(words.shape[1]):
            radius, (cosine, sine) = f32(first[i]), _direction(angles[i])
            first[i], second[i] = radius * cosine, radius * sine


def fill_noise(seed: Tensor, keys: Tensor, first: int, out: Tensor) -> None:
    arguments = int(seed), keys.long().numpy(), first, out.numpy()
    run_in_chunks(_fill, len(keys), 100 * out.numel(), *arguments)


@kernel
def _fill(begin: int, end: int, seed: int, keys: Any, first: int, out: Any) -> None:
    rows, words = np.empty((4, out.shape[2]), f32), np.empty((5, out.shape[2]), u32)
    for i in range(out.shape[2]):
        words[4, i] = i
    for m in range(begin, end):
        for t in range(out.shape[1]):
            step = first + t
            if t == 0 or step & 3 == 0:
                four_steps(rows, 0, seed, keys[m], step >> 2, words)
            for i in range(out.shape[2]):
                out[m, t, i] = rows[step & 3, i]
