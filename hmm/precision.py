"""The precision in which sums that would lose digits are taken."""

import torch


def widest(device: torch.device) -> torch.dtype:
    """float64, except on Apple's GPUs, which lack it."""
    return torch.float32 if device.type == "mps" else torch.float64
