"""Where the work runs."""

import torch

from lipread.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    """CUDA when there is one, unless a device is named."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, RuntimeError):
        raise InputError(f"device {name}: this machine has no such device") from None
