"""Likelihoods and distances are long sums, which half precision would ruin."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from typing import Any, TypeVar, cast

import torch

Function = TypeVar("Function", bound=Callable[..., Any])
_DEVICES = tuple(torch.device(kind) for kind in ("cpu", "cuda", "mps"))


def without_autocast(device: torch.device) -> AbstractContextManager[object]:
    """A context in which operations on `device` keep their inputs' precision."""
    # Entering torch's context is slow beside a small call, so look first.
    autocasting = torch.is_autocast_enabled(device.type)
    return torch.autocast(device.type, enabled=False) if autocasting else nullcontext()


def full_precision(function: Function) -> Function:
    """`without_autocast` as a decorator, for every kind of device."""

    @wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        cpu, cuda, mps = map(without_autocast, _DEVICES)
        with cpu, cuda, mps:
            return function(*args, **kwargs)

    return cast(Function, guarded)


def widest(device: torch.device) -> torch.dtype:
    """float64, except on Apple's GPUs, which lack it."""
    return torch.float32 if device.type == "mps" else torch.float64
