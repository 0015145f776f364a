"""Triton kernels whose compiled variants do not depend on the values of their arguments."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import triton
import triton.language as tl


def kernel(function: Callable[..., None]) -> Any:
    """`triton.jit`, compiled anew only for other constants, dtypes, or arguments that are None.

    Triton would also compile for each integer that is 1 or a multiple of 16, and for each pointer
    that is not aligned. A check of one variant would then say nothing of the one that runs.
    """
    arguments = signature(function).parameters.values()
    names = [each.name for each in arguments if each.annotation is not tl.constexpr]
    return triton.jit(function, do_not_specialize=names)
