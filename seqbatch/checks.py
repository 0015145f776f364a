"""Refusals of malformed batches.

Checks of values wait for the device once a call. A graph cannot branch on values, so they are
skipped under `torch.compile` and `torch.func`, and while a CUDA graph is captured.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset


def is_transformed() -> bool:
    """Whether this runs inside a transform of `torch.func`, such as `grad` or `vmap`."""
    return torch._C._are_functorch_transforms_active()


def unmapped(x: Tensor) -> Tensor:
    """Inside `torch.func.vmap`, the values of `x` at all the indices, which can be read."""
    return torch.func.debug_unwrap(x) if is_transformed() else x


def may_wait(x: Tensor) -> bool:
    """Whether the values of `x` can be read now."""
    if torch.compiler.is_compiling() or is_transformed():
        return False
    return not (x.is_cuda and torch.cuda.is_current_stream_capturing())


def check_length_shape(lengths: Tensor, batch: int) -> None:
    if lengths.is_floating_point() or lengths.shape[-1:] != (batch,):
        raise ValueError(
            f"lengths must hold a whole number for each of the {batch} sequences, "
            f"not {lengths.dtype} of shape {tuple(lengths.shape)}"
        )


def check_lengths(lengths: Tensor, batch: int, frames: int) -> None:
    """Refuse lengths that are not one whole number from 0 to `frames` for each sequence."""
    check_length_shape(lengths, batch)
    if not may_wait(lengths):
        return
    wrong = (lengths < 0) | (lengths > frames)
    if wrong.any():
        index = wrong.nonzero()[0].tolist()
        raise ValueError(
            f"sequence {index[-1]} has length {int(lengths[tuple(index)])}, "
            f"but the batch has {frames} frames"
        )


def check_finite(x: Tensor, name: str = "x", *, sequences: bool = True) -> None:
    """Refuse a NaN or an infinity, and say where it is. Clear any padding first.

    `x` is `(..., batch, frames, features)`, or of any shape if it does not hold `sequences`.
    """
    check_tensor(x, name)
    # One sum is much cheaper than a test of each element, and is finite whenever all is well.
    if not may_wait(x) or math.isfinite(x.detach().sum().item()):
        return
    for index in (~x.isfinite()).nonzero()[:1].tolist():
        value = x[tuple(index)].item()
        if sequences:
            raise ValueError(f"{name} is {value} in sequence {index[-3]}, at frame {index[-2]}")
        raise ValueError(f"{name}{index} is {value}: all values must be finite")


def check_tensor(x: object, name: str) -> None:
    """Refuse anything else, and say what to give in its place."""
    if isinstance(x, Tensor):
        return
    if hasattr(x, "__array__"):
        advice = ": convert it with torch.as_tensor"
    elif hasattr(x, "_fields"):
        advice = f": give one of its fields ({', '.join(x._fields)})"
    elif isinstance(x, list | tuple):
        advice = ": torch.tensor makes one from numbers, and seqbatch.pad from sequences"
    elif isinstance(x, DataLoader | Dataset | Iterator):
        advice = ": give the tensors of one batch"
    else:
        advice = ""
    raise ValueError(f"{name} must be a tensor, not {type(x).__name__}{advice}")


def check_optional_tensors(**given: object) -> None:
    for name, value in given.items():
        if value is not None:
            check_tensor(value, name)


def converted(value: object, name: str, **options: Any) -> Tensor:
    """`torch.as_tensor`, for arguments where a list or an array of numbers will do."""
    try:
        return torch.as_tensor(value, **options)
    except (RuntimeError, TypeError, ValueError) as error:
        if isinstance(value, Tensor):
            raise
        raise ValueError(
            f"{name} must be a tensor, array or list of numbers, not this {type(value).__name__}"
        ) from error


def check_constants(**given: object) -> None:
    """Refuse a tensor that awaits a gradient where none would reach it."""
    for name, value in given.items():
        if isinstance(value, Tensor) and value.requires_grad:
            raise ValueError(
                f"{name} is never learned, but requires a gradient: give {name}.detach()"
            )
