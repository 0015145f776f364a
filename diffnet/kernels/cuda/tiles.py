"""What the Triton kernels share: tiles of matrices, their products, and quick functions."""

import torch
import triton
import triton.language as tl
from triton.language import tensor

# The hardware's own functions halve the time of the paths. Only NVIDIA's assembler knows them.
_ASSEMBLY = tl.constexpr(not (triton.knobs.runtime.interpret or torch.version.hip))


def tile_size(size: int) -> int:
    """`tl.dot` needs powers of two from 16 up."""
    return max(16, 1 << (size - 1).bit_length())


@triton.jit
def quick(name: tl.constexpr, x: tensor) -> tensor:
    """PTX's approximation of a float32 function, which is good to about 2⁻²¹."""
    if _ASSEMBLY:
        code: tl.constexpr = name + ".approx.ftz.f32 $0, $1;"
        return tl.inline_asm_elementwise(code, "=f,f", [x], tl.float32, True, 1)
    elif name == "sqrt":
        return tl.sqrt(x)
    elif name == "lg2":
        return tl.log2(x)
    elif name == "ex2":
        return tl.exp2(x)
    elif name == "rcp":
        return 1 / x
    elif name == "cos":
        return tl.cos(x)
    else:
        return tl.sin(x)


@triton.jit
def sigmoid(x: tensor) -> tensor:
    return quick("rcp", 1 + quick("ex2", -1.4426950408889634 * x))


@triton.jit
def exact_dot(a: tensor, b: tensor) -> tensor:
    # Not TF32: ten bits would not survive the sum over a long sequence.
    return tl.dot(a, b, input_precision="ieee", out_dtype=a.dtype)
