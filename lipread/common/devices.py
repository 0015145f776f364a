"""Where the work runs."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

import torch

from lipread.errors import InputError

_global_generators = RLock()
_MALLOC_OPTIONS = {-2: 64 << 20, -3: 32 << 20}  # M_TOP_PAD, M_MMAP_THRESHOLD


def choose_device(name: str = "auto") -> torch.device:
    """CUDA when there is one, unless a device is named."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, RuntimeError):
        raise InputError(f"device {name}: this machine has no such device") from None


def keep_freed_memory() -> None:
    """Or glibc returns each tensor's pages to the system, and taking them again costs 40% more."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Torch's global generators for the CPU and this device, seeded and kept for this thread.

    `torch.manual_seed` and a plain `fork_rng` would touch every GPU of the machine.
    """
    gpus = [device] * (device.type == "cuda")
    with _global_generators, torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.set_rng_state(torch.Generator(gpu).manual_seed(seed).get_state(), gpu)
        yield
