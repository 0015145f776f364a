"""The recursions over time, as torch operators: Triton on CUDA, Numba on the CPU.

`hmm.kernels.plain` defines what they compute, and runs on every other device.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from hmm.kernels.chains import Chains, last_frames
from seqbatch.kernels import kernel_name
from seqbatch.kernels.autograd import register_gradient

# `torch.library.custom_op` would load the whole compiler stack at import.
_library = torch.library.Library("hmm", "DEF")


def _define(name: str, extra: str, results: int, allocate: Callable[..., Any]) -> Any:
    """Register the operator `name(*chains, extra)`, which each backend has as a function."""

    def run(*tensors: Tensor) -> Any:
        tensors = tuple(tensor.detach().contiguous() for tensor in tensors)
        chains, rest = Chains(*tensors[:5]), tensors[5:]
        return getattr(_backend(chains.emission), name)(chains, *rest)

    arguments = ", ".join(f"Tensor {field}" for field in (*Chains._fields, *extra.split()))
    _library.define(f"{name}({arguments}) -> ({', '.join(['Tensor'] * results)})")
    _library.impl(name, run, "CompositeExplicitAutograd")
    _library.impl(name, lambda *tensors: allocate(Chains(*tensors[:5])), "Meta")
    return getattr(torch.ops.hmm, name).default


def _backend(emission: Tensor) -> Any:
    """Imported on first use: Numba and Triton are slow to load, and Triton may be absent."""
    name = kernel_name(emission.device) if emission.numel() else "torch"
    return import_module(
        "hmm.kernels." + {"numba": "cpu", "triton": "cuda", "torch": "plain"}[name]
    )


def _scores(c: Chains) -> Tensor:
    return c.emission.new_empty(c.lengths.shape)


def _frames(c: Chains) -> Tensor:
    return c.emission.new_empty(c.emission.shape)


def _paths(c: Chains) -> Tensor:
    return c.lengths.new_empty(c.emission.shape[:3])


def _counts(c: Chains) -> Tensor:
    return c.transition.new_empty(c.transition.shape)


score = _define("score", "", 1, _scores)
forward = _define("forward", "", 2, lambda c: (_scores(c), _frames(c)))
smooth = _define("smooth", "weights", 3, lambda c: (_scores(c), _frames(c), _counts(c)))
best_path = _define("best_path", "", 2, lambda c: (_scores(c), _paths(c)))
draw_path = _define("draw_path", "uniform", 2, lambda c: (_scores(c), _paths(c)))


def _keep_chains(ctx: Any, inputs: tuple[Tensor, ...], output: Any) -> None:
    ctx.save_for_backward(*inputs[:5])
    ctx.set_materialize_grads(False)
    if isinstance(output, tuple):
        ctx.mark_non_differentiable(*output[1:])


def _gradient(ctx: Any, weights: Tensor, *_: Any) -> tuple[Tensor | None, ...]:
    """The derivative of a log-likelihood by a log-weight is how often paths use that weight.

    Smoothing again, with a weight for each sequence, spares keeping S² counts for each.
    """
    unused = [None] * (len(ctx.needs_input_grad) - 4)
    if weights is None:
        return None, None, None, None, *unused
    chains = Chains(*ctx.saved_tensors)
    _, posteriors, counts = smooth(*chains, weights)
    first = posteriors[:, :, :1].sum((1, 2))
    return first, counts, last_frames(posteriors, chains.lengths).sum(1), posteriors, *unused


for _name in ("score", "forward", "smooth"):
    register_gradient(_library, _name, _gradient, _keep_chains)
for _name in ("best_path", "draw_path"):
    register_gradient(_library, _name)
