"""The recursions over time, as torch operators: Triton on CUDA, Numba on the CPU.

`hmm.kernels.plain` defines what they compute, and runs on every other device. No value is an
error here: a sequence scores NaN if its length is out of range, or if its emissions or its model
hold NaN or +∞.
"""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from hmm.kernels import plain
from hmm.kernels.operands import Operands, run_on_chains, split_counts
from seqbatch.kernels import kernel_name, note_kernel, triton_module
from seqbatch.kernels.autograd import mapped_first, register_gradient

_CHAINS = "Tensor initial, Tensor transition, Tensor? final, Tensor emission, Tensor? lengths"

# `torch.library.custom_op` would load the whole compiler stack at import.
_library = torch.library.Library("hmm", "DEF")


def _define(
    name: str, *results: Callable[[Tensor], Tensor], extra: str | None = None,
    differentiable: bool = False,
) -> Any:  # fmt: skip
    """Register `name(*operands, extra)`. Its `results` allocate themselves from the emissions."""

    def run(*tensors: Any) -> Any:
        operands, rest = Operands(*tensors[:5]), tensors[5:]
        operands.check(**{extra: rest[0]} if extra else {})
        outputs = _compute(name, operands, *rest)
        return outputs if len(results) > 1 else outputs[0]

    def allocate(*tensors: Any) -> Any:
        outputs = tuple(result(tensors[3]) for result in results)
        return outputs if len(results) > 1 else outputs[0]

    arguments = f"{_CHAINS}, Tensor {extra}" if extra else _CHAINS
    _library.define(f"{name}({arguments}) -> ({', '.join(['Tensor'] * len(results))})")
    _library.impl(name, run, "CompositeExplicitAutograd")
    _library.impl(name, allocate, "Meta")
    torch.library.register_vmap(f"hmm::{name}", partial(_mapped, name), lib=_library)
    return register_gradient(_library, name, *(_backward, _save_operands) if differentiable else ())


def _mapped(name: str, info: Any, dims: tuple[int | None, ...], *tensors: Tensor | None) -> Any:
    """Under `torch.func.vmap`, each index brings models of its own."""
    size, pairs = info.batch_size, zip(tensors, dims, strict=True)
    folded: Any = [t if t is None else mapped_first(t, dim, size).flatten(0, 1) for t, dim in pairs]
    (models, states), outputs = folded[0].shape, getattr(torch.ops.hmm, name).default(*folded)
    if isinstance(outputs, Tensor):
        return outputs.unflatten(0, (size, -1)), 0
    if name == "gradient":
        counts = split_counts(outputs[1], models, states)
        outputs = outputs[0], torch.cat([part.view(size, -1) for part in counts], 1).flatten()
    return tuple(output.unflatten(0, (size, -1)) for output in outputs), (0,) * len(outputs)


def _compute(name: str, operands: Operands, *rest: Tensor) -> tuple[Tensor, ...]:
    emission = operands.emission
    if not emission.numel():
        return run_on_chains(plain, name, operands, *rest)
    kernel = kernel_name(emission.device)
    if kernel == "triton":
        cuda = triton_module("hmm.kernels.cuda.variants", emission.device)
        variant = cuda and cuda.verified_variant(name, operands, *rest)
        if variant:
            note_kernel(kernel)
            return variant.run(operands, *rest)
        kernel = "torch"
    note_kernel(kernel)
    return run_on_chains(_numba_kernels() if kernel == "numba" else plain, name, operands, *rest)


@cache
def _numba_kernels() -> Any:
    """Imported on first use, because Numba is slow to load."""
    return import_module("hmm.kernels.cpu")


def _scores(emission: Tensor) -> Tensor:
    return emission.new_empty(emission.shape[:2])


def _frames(emission: Tensor) -> Tensor:
    return emission.new_empty(emission.shape)


def _paths(emission: Tensor) -> Tensor:
    return emission.new_empty(emission.shape[:3], dtype=torch.int64)


def _transition_counts(emission: Tensor) -> Tensor:
    models, _, _, states = emission.shape
    return emission.new_empty(models, states, states)


def _packed_counts(emission: Tensor) -> Tensor:
    models, _, _, states = emission.shape
    return emission.new_empty(models * states * (states + 2))


def _save_operands(ctx: Any, inputs: tuple[Tensor | None, ...], output: Any) -> None:
    ctx.save_for_backward(*inputs)
    ctx.set_materialize_grads(False)
    if isinstance(output, tuple):
        ctx.mark_non_differentiable(*output[1:])


def _backward(ctx: Any, weights: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
    """The derivative of a log-likelihood by a log-weight is how often paths use that weight.

    Smoothing again, with a weight for each sequence, spares keeping S² counts for each.
    """
    if weights is None:
        return (None,) * 5
    operands = Operands(*ctx.saved_tensors)
    posteriors, counts = gradient(*operands, weights)
    first, steps, last = split_counts(counts, *operands.initial.shape)
    return first, steps, None if operands.final is None else last, posteriors, None


score = _define("score", _scores, differentiable=True)
forward = _define("forward", _scores, _frames, differentiable=True)
smooth = _define("smooth", _scores, _frames, _transition_counts, differentiable=True)
gradient = _define("gradient", _frames, _packed_counts, extra="weights")
best_path = _define("best_path", _scores, _paths)
draw_path = _define("draw_path", _scores, _paths, extra="uniform")
