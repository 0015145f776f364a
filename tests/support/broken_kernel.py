"""A kernel that Triton refuses to compile."""

import triton
import triton.language as tl


@triton.jit
def broken():
    tl.arange(0, 3)
