"""The recursion over time, as torch operators: Triton on CUDA, Numba on the CPU.

`diffnet.kernels.plain` defines what they compute, and runs on every other device.
"""

from importlib import import_module
from typing import Any, NamedTuple

import torch
from torch import Tensor

from seqbatch.kernels import kernel_name

START = -1  # the step whose noise draws the initial state


class Recursion(NamedTuple):
    """Eqs. 7 and 9 for M sequences of S steps, with H hidden nodes and K sources of noise.

    With z = sigmoid(h), and ε drawn from (seed, key, step, path), each step of each path is

        log w += reach · evidence·z − ½ reach² · zᵀ curvature z
        h = decay · h + gain · (drive + recurrent z) + spread · dispersion ε

    The M sequences are N equal groups, one for each network. A size written "M*" may be any
    divisor of M: the rows then repeat.
    """

    start: Tensor  # (M*, paths or 1, H)
    drive: Tensor  # (M, S, H)
    evidence: Tensor  # (M, S, H)
    recurrent: Tensor  # (N, H, H)
    curvature: Tensor  # (N, H, H), symmetric
    dispersion: Tensor  # (H, K)
    steps: Tensor  # (M*, S, 4): decay, gain, spread, reach
    counts: Tensor  # (M*,): how many of the S steps each sequence takes
    seed: Tensor  # ()
    keys: Tensor  # (M,)


class Rollout(NamedTuple):
    """What is left of the paths: their weights, and means E[·] under those weights.

    The moments have no rows unless they were asked for. No observation depends on a sequence's
    last ε, so it counts as zero.
    """

    log_mean_weight: Tensor  # (M,): the log of the mean of w, eq. 8
    weights: Tensor  # (M, paths): w / Σ w
    activity: Tensor  # (M, S, H): E[z]
    activity_square: Tensor  # (M, H, H): Σ reach² · E[z zᵀ]
    noise: Tensor  # (M, S, K): gain / spread · E[ε]
    noise_activity: Tensor  # (M, K, H): Σ gain / spread · E[ε zᵀ]


def rollout(recursion: Recursion, paths: int, moments: bool) -> Rollout:
    """Run `paths` hidden paths along each sequence."""
    return Rollout(*torch.ops.diffnet.rollout.default(*recursion, paths, moments))


def keyed_noise(seed: Tensor, keys: Tensor, first: int, steps: int, width: int) -> Tensor:
    """The standard normal numbers that the kernels draw: float32, `(len(keys), steps, width)`.

    They are for the steps from `first` on. Source k of path p is column p · K + k.
    """
    return torch.ops.diffnet.noise.default(seed, keys, first, steps, width)


def _backend(device: torch.device) -> Any:
    """Imported on first use: Numba and Triton are slow to load, and Triton may be absent."""
    module = {"numba": "cpu", "triton": "cuda", "torch": "plain"}[kernel_name(device)]
    return import_module(f"diffnet.kernels.{module}")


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


def _allocate_noise(seed: Tensor, keys: Tensor, first: int, steps: int, width: int) -> Tensor:
    return keys.new_empty(keys.shape[0], steps, width, dtype=torch.float32)


def _noise(seed: Tensor, keys: Tensor, first: int, steps: int, width: int) -> Tensor:
    out = _allocate_noise(seed, keys, first, steps, width)
    if out.numel():
        _backend(keys.device).noise(seed, keys.contiguous(), first, out)
    return out


# `torch.library.custom_op` would load the whole compiler stack at import.
_library = torch.library.Library("diffnet", "DEF")
_library.define(
    f"rollout({', '.join(f'Tensor {name}' for name in Recursion._fields)}, int paths, bool moments)"
    f" -> ({', '.join('Tensor' for _ in Rollout._fields)})"
)
_library.impl("rollout", _rollout, "CompositeExplicitAutograd")
_library.impl("rollout", _allocate_rollout, "Meta")
_library.define("noise(Tensor seed, Tensor keys, int first, SymInt steps, SymInt width) -> Tensor")
_library.impl("noise", _noise, "CompositeExplicitAutograd")
_library.impl("noise", _allocate_noise, "Meta")
