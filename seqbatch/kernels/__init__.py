"""What every fused recursion over a batch shares: the choice of kernel, threads and SIMD.

Importing this package loads neither Numba nor Triton; its modules do.
"""

from importlib.util import find_spec
from typing import Literal

import torch

_HAS_TRITON = find_spec("triton") is not None


def kernel_name(device: torch.device) -> Literal["numba", "triton", "torch"]:
    """Which implementation runs the recursions on `device`. "torch" is the plain loop."""
    if device.type == "cpu":
        return "numba"
    return "triton" if device.type == "cuda" and _HAS_TRITON else "torch"
