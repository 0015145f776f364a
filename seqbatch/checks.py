"""Refusals of malformed batches.

Checks of values wait for the device once a call. A graph cannot branch on values, so they are
skipped under `torch.compile` and while a CUDA graph is captured.
"""

import math

import torch
from torch import Tensor


def may_wait(x: Tensor) -> bool:
    """Whether the values of `x` can be read now."""
    if torch.compiler.is_compiling():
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
    if not isinstance(x, Tensor):
        raise ValueError(f"{name} must be a tensor, not {type(x).__name__}")
