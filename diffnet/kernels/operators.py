"""Each kernel's choice of implementation. Those that are torch operators check their arguments."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from diffnet.kernels.arguments import Filtered, Filtering
from diffnet.kernels.checks import check_filtering, require
from seqbatch.kernels import kernel_name, note_kernel, triton_module
from seqbatch.kernels.autograd import register_gradient

_MODULES = {
    "numba": "diffnet.kernels.cpu",
    "triton": "diffnet.kernels.cuda",
    "torch": "diffnet.kernels.plain",
}


def particle_filter(filtering: Filtering, threshold: float) -> Filtered:
    return Filtered(*torch.ops.diffnet.filter.default(*filtering, threshold))


def keyed_noise(seed: Tensor, keys: Tensor, first: int, steps: int, width: int) -> Tensor:
    """The standard normal numbers that the kernels draw: float32, `(len(keys), steps, width)`.

    They are for the steps from `first` on. Source k of path p is column p · K + k.
    """
    return torch.ops.diffnet.noise.default(seed, keys, first, steps, width)


def implementation(name: str, device: torch.device, *inputs: Tensor) -> Any:
    """The device's own function of this name, which the caller is about to run on `inputs`.

    It is the plain one if the device has none, if that fails its check, or if an input is empty.
    They are imported on first use: Numba and Triton are slow to load, and Triton may be absent.
    """
    kernel = kernel_name(device)
    if not all(map(torch.numel, inputs)):
        return getattr(import_module(_MODULES["torch"]), name)
    if kernel == "triton":
        cuda = triton_module("diffnet.kernels.cuda", device)
        if not (cuda and name in cuda.VERIFIED and cuda.VERIFIED[name](*inputs)):
            kernel = "torch"
    note_kernel(kernel)
    return getattr(import_module(_MODULES[kernel]), name)


def _allocate_filtered(start: Tensor, push: Tensor, *_: Any) -> Filtered:
    (sequences, steps, paths, hidden), new = push.shape, push.new_empty
    return Filtered(
        new(sequences, steps),
        new(sequences, steps + 1, paths, hidden),
        new(sequences, steps + 1, paths),
        new(sequences, steps + 1, paths),
        new(sequences, steps, paths, dtype=torch.int64),
    )


def _filter(*arguments: Any) -> Filtered:
    f = Filtering(*(tensor.contiguous() for tensor in arguments[:-1]))
    check_filtering(f)
    out = _allocate_filtered(*arguments)
    if len(f.push):
        implementation("run_filter", f.push.device, f.push, f.offsets)(f, arguments[-1], out)
    return out


def _allocate_noise(seed: Tensor, keys: Tensor, first: int, steps: int, width: int) -> Tensor:
    return keys.new_empty(keys.shape[0], steps, width, dtype=torch.float32)


def _noise(seed: Tensor, keys: Tensor, first: int, steps: int, width: int) -> Tensor:
    require(keys, seed=(seed, ()), keys=(keys, (None,)))
    out = _allocate_noise(seed, keys, first, steps, width)
    if out.numel():
        implementation("fill_noise", keys.device, keys)(seed, keys.contiguous(), first, out)
    return out


def arguments_of(*tuples: Any) -> str:
    """The fields of named tuples, as the arguments in an operator's schema."""
    fields = [field for each in tuples for field in each.__annotations__.items()]
    return ", ".join(f"{_TYPES[kind]} {name}" for name, kind in fields)


def define(
    name: str, arguments: str, outputs: int, run: Any, allocate: Any, *gradient: Callable[..., Any]
) -> Callable[..., Any]:
    _library.define(f"{name}({arguments}) -> ({', '.join(['Tensor'] * outputs)})")
    _library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"diffnet::{name}", allocate, lib=_library)
    return register_gradient(_library, name, *gradient)


_TYPES: dict[Any, str] = {kind: kind.__name__ for kind in (Tensor, float, int, bool)}
_TYPES |= {Tensor | None: "Tensor?", float | None: "float?"}
# `torch.library.custom_op` would load the whole compiler stack at import.
_library = torch.library.Library("diffnet", "DEF")
define("filter", f"{arguments_of(Filtering)}, float threshold", 5, _filter, _allocate_filtered)
define(
    "noise", "Tensor seed, Tensor keys, int first, SymInt steps, SymInt width", 1, _noise,
    _allocate_noise,
)  # fmt: skip
