"""Standard normal numbers as a function of (seed, key, step, column): their definition.

Philox 4×32-10 turns the counter (column, step // 4, key) into four random words, and the
Box-Muller transform turns those into the numbers of four steps. Nothing leaves the device.
"""

import math

import torch
from torch import Tensor

_WORD = 2**32 - 1  # words are held in int64, because torch has little arithmetic for uint32


def fill(seed: Tensor, keys: Tensor, first: int, out: Tensor) -> None:
    _, steps, width = out.shape
    keys = keys.long()[:, None, None]
    quarters = torch.arange(first // 4, (first + steps + 3) // 4, device=out.device)[:, None]
    columns = torch.arange(width, device=out.device)
    a, b, c, d = philox(columns, quarters & _WORD, keys & _WORD, keys >> 32 & _WORD, seed)
    numbers = torch.stack([*box_muller(a, b), *box_muller(c, d)], 2)
    out.copy_(numbers.flatten(1, 2).narrow(1, first % 4, steps))


def philox(a: Tensor, b: Tensor, c: Tensor, d: Tensor, seed: Tensor) -> tuple[Tensor, ...]:
    low, high = seed & _WORD, seed >> 32 & _WORD
    for _ in range(10):
        (a_high, a_low), (c_high, c_low) = _product(a, 0xD2511F53), _product(c, 0xCD9E8D57)
        a, b, c, d = c_high ^ b ^ low, c_low, a_high ^ d ^ high, a_low
        low, high = (low + 0x9E3779B9) & _WORD, (high + 0xBB67AE85) & _WORD
    return a, b, c, d


def box_muller(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Two float32 numbers from two words. `b` counts as signed, for an angle from −π to π."""
    radius = (-2 * (((a >> 1).float() + 0.5) * 2.0**-31).log()).sqrt()
    angle = (b - (b >> 31 << 32)).float() * (math.pi * 2.0**-31)
    return radius * angle.cos(), radius * angle.sin()


def _product(word: Tensor, factor: int) -> tuple[Tensor, Tensor]:
    """Its high and low words. With 2³² taken off the factor, the product fits in int64."""
    reduced = word * (factor - 2**32)
    return (reduced >> 32) + word, reduced & _WORD
