"""The numbers of `diffnet.kernels.plain_noise`, in Triton."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import tensor

from diffnet.kernels.cuda.tiles import quick
from seqbatch.kernels.triton_jit import kernel

_BLOCK = 256


def fill_noise(seed: Tensor, keys: Tensor, first: int, out: Tensor) -> None:
    with torch.cuda.device_of(out):
        noise_kernel[(triton.cdiv(out.numel(), _BLOCK),)](
            seed, keys, out, first, *out.shape, _BLOCK
        )


@triton.jit
def four_steps(seed: tensor, key: tensor, quarter: tensor, column: tensor) -> tuple:
    zero = column * 0
    a, b, c, d = tl.philox(
        seed,
        column.to(tl.uint32),
        (zero + quarter).to(tl.uint32),
        (zero + key).to(tl.uint32),
        (zero + (key >> 32)).to(tl.uint32),
    )
    first, second = _box_muller(a, b)
    third, fourth = _box_muller(c, d)
    return first, second, third, fourth


@triton.jit
def _box_muller(a: tensor, b: tensor) -> tuple:
    uniform = ((a >> 1).to(tl.float32) + 0.5) * 2.0**-31
    radius = quick("sqrt", tl.maximum(-1.3862943611198906 * quick("lg2", uniform), 0.0))
    angle = b.to(tl.int32, bitcast=True).to(tl.float32) * (3.141592653589793 * 2.0**-31)
    return radius * quick("cos", angle), radius * quick("sin", angle)


@kernel
def noise_kernel(
    seed: tensor, keys: tensor, out: tensor, first: tl.int64, sequences: tl.int64,
    length: tl.int64, width: tl.int64, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    sequence, step = index // width // length, first + index // width % length
    key = tl.load(keys + sequence, sequence < sequences, 0).to(tl.int64)
    a, b, c, d = four_steps(tl.load(seed), key, step >> 2, index % width)
    even, odd = tl.where((step & 2) == 0, a, c), tl.where((step & 2) == 0, b, d)
    value = tl.where((step & 1) == 0, even, odd)
    tl.store(out + index, value, sequence < sequences)
