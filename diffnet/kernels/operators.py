"""The kernels as torch operators, which choose their implementation by device."""

from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from diffnet.kernels.arguments import Filtered, Filtering, Recursion, Rollout
from seqbatch.kernels import kernel_name


def particle_filter(filtering: Filtering, threshold: float) -> Filtered:
    return Filtered(*torch.ops.diffnet.filter.default(*filtering, threshold))


def rollout(recursion: Recursion, paths: int, moments: bool) -> Rollout:
    """Run `paths` hidden paths along each sequence."""
    return Rollout(*torch.ops.diffnet.rollout.default(*recursion, paths, moments))


def keyed_noise(seed: Tensor, keys: Tensor, first: int, steps: int, width: int) -> Tensor:
    """The standard normal numbers that the kernels draw: float32, `(len(keys), steps, width)`.

    They are for the steps from `first` on. Source k of path p is column p · K + k.
    """
    return torch.ops.diffnet.noise.default(seed, keys, first, steps, width)


def _backend(device: torch.device, suffix: str = "") -> Any:
    """Imported on first use: Numba and Triton are slow to load, and Triton may be absent."""
    module = {"numba": "cpu", "triton": "cuda", "torch": "plain"}[kernel_name(device)]
    return import_module(f"diffnet.kernels.{module}{suffix}")


def _allocate_rollout(*arguments: Any) -> Rollout:
    *recursion, paths, moments = arguments
    r = Recursion(*recursion)
    (sequences, steps, hidden), sources = r.drive.shape, r.dispersion.shape[1]
    rows, new = sequences if moments else 0, r.drive.new_empty
    return Rollout(
        new(sequences),
        new(sequences, paths),
        new(rows, steps, hidden),
        new(rows, hidden, hidden),
        new(rows, steps, sources),
        new(rows, sources, hidden),
    )


def _rollout(*arguments: Any) -> Rollout:
    recursion = Recursion(*(tensor.contiguous() for tensor in arguments[:-2]))
    out = _allocate_rollout(*arguments)
    if recursion.drive.numel() and recursion.dispersion.numel():
        _backend(recursion.drive.device).rollout(recursion, out)
    else:  # no sequences, steps, hidden nodes or noise: not worth a kernel's special cases
        import_module("diffnet.kernels.plain").rollout(recursion, out)
    return out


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
    filtering = Filtering(*(tensor.contiguous() for tensor in arguments[:-1]))
    out = _allocate_filtered(*arguments)
    _backend(filtering.push.device, "_filter").run(filtering, arguments[-1], out)
    return out


def _allocate_noise(seed: Tensor, keys: Tensor, first: int, steps: int, width: int) -> Tensor:
    return keys.new_empty(keys.shape[0], steps, width, dtype=torch.float32)


def _noise(seed: Tensor, keys: Tensor, first: int, steps: int, width: int) -> Tensor:
    out = _allocate_noise(seed, keys, first, steps, width)
    if out.numel():
        _backend(keys.device).noise(seed, keys.contiguous(), first, out)
    return out


def _define(name: str, inputs: Any, options: str, outputs: int, run: Any, allocate: Any) -> None:
    tensors = ", ".join(f"Tensor {field}" for field in inputs)
    _library.define(f"{name}({tensors}, {options}) -> ({', '.join(['Tensor'] * outputs)})")
    _library.impl(name, run, "CompositeExplicitAutograd")
    _library.impl(name, allocate, "Meta")


# `torch.library.custom_op` would load the whole compiler stack at import.
_library = torch.library.Library("diffnet", "DEF")
_define("rollout", Recursion._fields, "int paths, bool moments", 6, _rollout, _allocate_rollout)
_define("filter", Filtering._fields, "float threshold", 5, _filter, _allocate_filtered)
_define(
    "noise", ["seed", "keys"], "int first, SymInt steps, SymInt width", 1, _noise, _allocate_noise
)
