"""Which kind of kernel a device may use. `verdicts` then decides for each Triton variant."""

import os
import shutil
import sysconfig
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import torch

from seqbatch.kernels.verdicts import in_probe, summary_of, warn_once

_OLDEST_CARD = 7, 5  # the kernels are compiled and tested for no older one


def kernel_name(device: torch.device) -> Literal["numba", "triton", "torch"]:
    """Which implementation to try on `device`. "torch" is the plain definition."""
    if plain_is_forced() or in_probe():
        return "torch"
    if device.type == "cpu":
        return "numba"
    return "triton" if device.type == "cuda" and _triton_can_launch(device) else "torch"


def plain_is_forced() -> bool:
    setting = os.environ.get("DIFFNET_KERNELS") or "auto"
    if setting not in ("auto", "torch"):
        raise ValueError(f"DIFFNET_KERNELS must be auto or torch, not {setting!r}")
    return setting == "torch"


@cache
def triton_module(name: str, device: torch.device) -> Any:
    """A module of Triton kernels, or None if the installed Triton cannot load it."""
    try:
        return import_module(name)
    except MemoryError:
        raise
    except Exception as error:
        _give_up(device, f"it failed to load ({summary_of(error)})")
        return None


@cache
def _triton_can_launch(device: torch.device) -> bool:
    if obstacle := _obstacle(device):
        _give_up(device, obstacle)
    return not obstacle


def _obstacle(device: torch.device) -> str | None:
    if not find_spec("triton"):
        return "it is not installed"
    if (capability := torch.cuda.get_device_capability(device)) < _OLDEST_CARD:
        return "the card is sm_{}{}, and the kernels need sm_{}{}".format(
            *capability, *_OLDEST_CARD
        )
    # Triton builds its launcher as an extension module.
    compilers = [os.environ["CC"]] if os.environ.get("CC") else ["gcc", "clang"]
    if not any(map(shutil.which, compilers)):
        return "there is no C compiler"
    if not Path(sysconfig.get_path("include", "posix_prefix"), "Python.h").exists():
        return "Python's headers are not installed"
    return None


def _give_up(device: torch.device, reason: str) -> None:
    warn_once(device, f"Triton cannot run on {device}: {reason}. Plain torch runs instead.")
