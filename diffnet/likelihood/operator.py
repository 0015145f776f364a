"""Eq. 8 as a torch operator whose gradient is eq. 15, and not the derivative of the paths."""

import math
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from diffnet.kernels import operators
from diffnet.kernels.checks import require
from diffnet.likelihood import stages
from diffnet.likelihood.operands import (
    Estimate,
    Gradient,
    Operands,
    Options,
    check_operands,
    shape_of,
    split_sums,
    sum_shapes,
)
from seqbatch.precision import without_autocast

_NAMES, _TENSORS = Operands._fields + Options._fields, len(Operands._fields)
_SAVED = [f"saved{i}" for i in range(5)]


def estimate(o: Operands, options: Options) -> Estimate:
    value, weights, *saved = torch.ops.diffnet.estimate.default(*o, *options)
    return Estimate(value, weights, saved)


def gradient(
    o: Operands, options: Options, upstream: Tensor, of_x: bool, weights: Tensor,
    saved: Sequence[Tensor],
) -> Gradient:  # fmt: skip
    """Eq. 15 for Σ upstream · value, from an `Estimate`."""
    operator = torch.ops.diffnet.gradient.default
    return Gradient(*operator(*o, *options, upstream, of_x, weights, *saved))


def _unpack(arguments: tuple[Any, ...]) -> tuple[Operands, Options, Any]:
    """The checked arguments, and the module that can take them."""
    o = Operands(*(t if t is None else t.contiguous() for t in arguments[:_TENSORS]))
    options = Options(*arguments[_TENSORS : len(_NAMES)])
    check_operands(o, options)
    if operators.kernel_name(o.x.device) == "triton":
        fused = import_module("diffnet.likelihood.cuda")
        if fused.supports(o, options):
            return o, options, fused
    return o, options, stages


def _estimate(*arguments: Any) -> tuple[Tensor, ...]:
    o, options, module = _unpack(arguments)
    with without_autocast(o.x.device):
        value, weights, saved = module.estimate(o, options)
    return value, weights, *(t if options.save else t.new_empty(0) for t in saved)


def _allocate_estimate(*arguments: Any) -> tuple[Tensor, ...]:
    o, options, module = _unpack(arguments)
    shape = shape_of(o)
    saved = module.saved_shapes(o, shape) if options.save else [(0,)] * len(_SAVED)
    return tuple(map(o.x.new_empty, [shape, (math.prod(shape), options.paths), *saved]))


def _gradient(*arguments: Any) -> Gradient:
    o, options, module = _unpack(arguments)
    upstream, of_x, *kept = arguments[len(_NAMES) :]
    (weights, *saved), shape = map(Tensor.contiguous, kept), shape_of(o)
    require(
        o.x,
        upstream=(upstream, shape),
        weights=(weights, (math.prod(shape), options.paths)),
        **dict(zip(_SAVED, zip(saved, module.saved_shapes(o, shape), strict=True), strict=True)),
    )
    with without_autocast(o.x.device):
        return module.gradient(o, options, upstream, of_x, weights, saved)


def _allocate_gradient(*arguments: Any) -> Gradient:
    o, of_x = Operands(*arguments[:_TENSORS]), arguments[len(_NAMES) + 1]
    return Gradient(
        o.x.new_empty(sum(map(math.prod, sum_shapes(o)))),
        o.x.new_empty(o.x.shape if of_x else (0,)),
        o.x.new_empty(math.prod(shape_of(o)), o.x.shape[-2] - 1, o.hidden_dispersion.shape[0]),
    )


def _setup_context(ctx: Any, inputs: tuple[Any, ...], outputs: tuple[Tensor, ...]) -> None:
    ctx.options = Options(*inputs[_TENSORS:])
    ctx.save_for_backward(*inputs[:_TENSORS], *outputs[1:])
    ctx.mark_non_differentiable(*outputs[1:])
    ctx.set_materialize_grads(False)  # zeros for the other outputs would each take a launch


def _backward(ctx: Any, upstream: Tensor | None, *_: Tensor | None) -> tuple[Tensor | None, ...]:
    if upstream is None:
        return (None,) * len(_NAMES)
    tensors, wanted = ctx.saved_tensors, dict(zip(_NAMES, ctx.needs_input_grad, strict=True))
    o, (weights, *saved) = Operands(*tensors[:_TENSORS]), tensors[_TENSORS:]
    found = gradient(o, ctx.options, upstream, wanted["x"], weights, saved)
    known = split_sums(found.sums, o)._asdict() | {"x": found.x, "times": None}
    if o.hidden_log_scale is None:
        del known["hidden_mean"]
    if unknown := [name for name in _NAMES if wanted[name] and name not in known]:
        raise NotImplementedError(f"eq. 15 gives no gradient for {unknown[0]}: detach it")
    return tuple(known[name] if wanted[name] else None for name in _NAMES)


_SCHEMA = operators.arguments_of(Operands, Options)
_KEPT = ", ".join(f"Tensor {name}" for name in ["weights", *_SAVED])
operators.define("estimate", _SCHEMA, 7, _estimate, _allocate_estimate, _backward, _setup_context)
operators.define(
    "gradient", f"{_SCHEMA}, Tensor upstream, bool of_x, {_KEPT}", 3, _gradient, _allocate_gradient
)
