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
def load_in_place(pointers: tensor) -> tensor:
    """Each thread loads the float32 numbers that it will use, which no kernel may be writing.

    `tl.load` would deal them out in a layout of its own, and move them through shared memory.
    """
    if _ASSEMBLY:
        code: tl.constexpr = "ld.global.nc.f32 $0, [$1];"
        return tl.inline_asm_elementwise(code, "=f,l", [pointers.to(tl.int64)], tl.float32, True, 1)
    else:
        return tl.load(pointers)


@triton.jit
def sigmoid(x: tensor) -> tensor:
    return quick("rcp", 1 + quick("ex2", -1.4426950408889634 * x))


@triton.jit
def exact_dot(a: tensor, b: tensor) -> tensor:
    # Not TF32: ten bits would not survive the sum over a long sequence.
    return tl.dot(a, b, input_precision="ieee", out_dtype=a.dtype)


@triton.jit
def dot(a: tensor, b: tensor) -> tensor:
    """A float32 product from three on the tensor cores."""
    return tl.dot(a, b, input_precision="tf32x3")


@triton.jit
def halves(x: tensor) -> tuple:
    """Two float16 tiles that add up to x, which must lie within their range."""
    high = x.to(tl.float16)
    return high, (x - high.to(tl.float32)).to(tl.float16)


@triton.jit
def scaled_halves(matrix: tensor) -> tuple:
    """The `halves` of a matrix of any size, and the factor that restores it."""
    scale = tl.maximum(tl.max(tl.abs(matrix)), 1e-30) / 1024
    return halves(matrix / scale), scale


@triton.jit
def half_dot(a: tl.tuple, b: tl.tuple) -> tensor:
    """The product of two `halves`, good to about 22 bits. Its left factor stays in registers."""
    return tl.dot(a[0], b[0], tl.dot(a[0], b[1], tl.dot(a[1], b[0])))


@triton.jit
def load_tile(
    matrix: tensor, stride: tensor, rows: tensor, height: tensor, columns: tensor, width: tensor
) -> tensor:
    """matrix[rows, columns], with zeros outside its height and width."""
    inside = (rows < height)[:, None] & (columns < width)[None, :]
    return tl.load(matrix + rows[:, None] * stride + columns[None, :], inside, 0.0)


@triton.jit
def store_tile(
    matrix: tensor, stride: tensor, rows: tensor, height: tensor, columns: tensor, width: tensor,
    values: tensor,
) -> None:  # fmt: skip
    inside = (rows < height)[:, None] & (columns < width)[None, :]
    tl.store(matrix + rows[:, None] * stride + columns[None, :], values, inside)


@triton.jit
def load_rows(starts: tensor, wanted: tensor, columns: tensor, width: tensor) -> tensor:
    """Some columns of the rows that begin at `starts`, with zeros for those not `wanted`."""
    inside = wanted[:, None] & (columns < width)[None, :]
    return tl.load(starts[:, None] + columns[None, :], inside, 0.0)


@triton.jit
def store_rows(
    starts: tensor, wanted: tensor, columns: tensor, width: tensor, values: tensor
) -> None:
    tl.store(
        starts[:, None] + columns[None, :], values, wanted[:, None] & (columns < width)[None, :]
    )
