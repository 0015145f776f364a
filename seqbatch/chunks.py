"""How much to work on at once."""

import torch


def chunk_elements(device: torch.device) -> int:
    """The numbers in one temporary: few enough for a CPU's cache, or enough to hide launches."""
    return 2**19 if device.type == "cpu" else 2**26
