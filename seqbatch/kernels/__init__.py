"""What every fused recursion over a batch shares: the choice of kernel, threads and SIMD.

Importing this package loads neither Numba nor Triton; its modules do.
"""

import os
import shutil
import sysconfig
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import torch


def kernel_name(device: torch.device) -> Literal["numba", "triton", "torch"]:
    """Which implementation runs the recursions on `device`. "torch" is the plain loop."""
    if device.type == "cpu":
        return "numba"
    return "triton" if device.type == "cuda" and _triton_can_launch() else "torch"


@cache
def _triton_can_launch() -> bool:
    """Triton builds its launcher as an extension module, with a C compiler and Python's headers."""
    compilers = [os.environ["CC"]] if os.environ.get("CC") else ["gcc", "clang"]
    header = Path(sysconfig.get_path("include", "posix_prefix"), "Python.h")
    return bool(find_spec("triton")) and any(map(shutil.which, compilers)) and header.exists()
