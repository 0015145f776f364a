"""Refusals of malformed input, and the precision that all queries keep."""

import math
from collections.abc import Callable
from functools import wraps
from numbers import Integral
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

F = TypeVar("F", bound=Callable[..., Any])


def check_tensor(x: object, name: str) -> None:
    if not isinstance(x, Tensor):
        raise ValueError(f"{name} must be a tensor, not {type(x).__name__}")


def check_finite(x: Tensor, name: str) -> None:
    """Refuse a NaN or an infinity, and say where it is."""
    check_tensor(x, name)
    # The extremes are found without a copy of x, and are finite only if all of it is.
    if x.numel() and not all(math.isfinite(bound) for bound in x.detach().aminmax()):
        index = (~x.isfinite()).nonzero()[0].tolist()
        raise ValueError(f"{name}{index} is {x[tuple(index)].item()}: all values must be finite")


def check_count(value: object, name: str, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")


def full_precision(query: F) -> F:
    """Turn autocast off: in half precision, distances by matrix product pick the wrong patch."""

    @wraps(query)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        # Entering the context is slow beside a small query, so look first.
        for device in ("cpu", "cuda", "mps"):
            if torch.is_autocast_enabled(device):
                with torch.autocast(device, enabled=False):
                    return guarded(*args, **kwargs)
        return query(*args, **kwargs)

    return cast(F, guarded)
