"""Likelihoods are long sums, which half precision would ruin."""

from contextlib import AbstractContextManager, nullcontext

import torch


def without_autocast(device: torch.device) -> AbstractContextManager[object]:
    autocasting = torch.is_autocast_enabled(device.type)
    return torch.autocast(device.type, enabled=False) if autocasting else nullcontext()
