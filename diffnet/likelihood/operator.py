"""Eq. 8 as a function whose gradient is eq. 15, and not the derivative of the paths.

Whatever traces torch sees the operators `diffnet::estimate` and `diffnet::gradient`. Other calls go
around torch's dispatcher, which would take longer than a small batch does on a GPU.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from diffnet.kernels import operators
from diffnet.kernels.checks import require
from diffnet.likelihood.operands import (
    Gradient,
    Operands,
    Options,
    Place,
    shape_of,
    sum_places,
    sum_size,
)
from diffnet.likelihood.plans import implementation_for, plan_for
from seqbatch.kernels.autograd import without_second_derivative

_TENSORS, _OPTIONS = len(Operands._fields), len(Options._fields)
_SAVED = [f"saved{i}" for i in range(5)]  # the most that an implementation keeps


def estimate(o: Operands, options: Options) -> tuple[Tensor, Tensor]:
    """The value and the weights of an `Estimate`."""
    if torch.compiler.is_compiling() or is_in_torch_dispatch_mode():
        return torch.ops.diffnet.estimate.default(*o, *options)[:2]
    return _Untraced.apply(*o, options)


class _Untraced(torch.autograd.Function):
    """It has no `jvp`, so torch refuses forward-mode derivatives."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, Tensor]:
        o = Operands._make(arguments[:-1])
        ctx.plan = plan_for(o, arguments[-1])
        value, weights, saved = ctx.plan.estimate(o)
        _keep(ctx, o, [weights], saved)
        return value, weights

    @staticmethod
    def backward(ctx: Any, upstream: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
        if upstream is None:
            return (None,) * (_TENSORS + 1)
        o, (weights, *saved) = _kept(ctx)
        with torch.no_grad():
            found = ctx.plan.gradient(o, upstream, ctx.needs_input_grad[0], weights, saved)
        gradients = _by_operand(found, ctx.plan.places, ctx.needs_input_grad)
        return *without_second_derivative("diffnet::estimate", gradients, *o, upstream), None


def _keep(ctx: Any, o: Operands, outputs: Any, others: Any = ()) -> None:
    ctx.save_for_backward(*o, *outputs, *others)
    ctx.mark_non_differentiable(*outputs)
    ctx.set_materialize_grads(False)  # zeros for those outputs would each take a launch


def _kept(ctx: Any) -> tuple[Operands, tuple[Tensor, ...]]:
    tensors = ctx.saved_tensors
    return Operands._make(tensors[:_TENSORS]), tensors[_TENSORS:]


def _by_operand(found: Gradient, places: dict[str, Place], wanted: Any) -> tuple[Any, ...]:
    def of(name: str) -> Tensor | None:
        if name in places:
            return places[name].within(found.sums)
        if name in ("x", "times"):  # `operands_of` refuses the second only if it is asked for
            return found.x if name == "x" else None
        raise NotImplementedError(f"eq. 15 gives no gradient for {name}: detach it")

    pairs = zip(Operands._fields, wanted, strict=False)
    return tuple([of(name) if needed else None for name, needed in pairs])


def _unpack(arguments: tuple[Any, ...]) -> tuple[Operands, Options, tuple[Any, ...]]:
    end = _TENSORS + _OPTIONS
    return Operands(*arguments[:_TENSORS]), Options(*arguments[_TENSORS:end]), arguments[end:]


def _kept_shapes(o: Operands, options: Options) -> list[Any]:
    """Of the weights and the saved tensors."""
    saved = implementation_for(o, options).saved_shapes(o) if options.save else []
    return [(math.prod(shape_of(o)), options.paths), *saved] + [(0,)] * (len(_SAVED) - len(saved))


def _estimate(*arguments: Any) -> tuple[Tensor, ...]:
    o, options, _ = _unpack(arguments)
    value, weights, saved = plan_for(o, options).estimate(o)
    return value, weights, *saved, *(o.x.new_empty(0) for _ in _SAVED[len(saved) :])


def _allocate_estimate(*arguments: Any) -> tuple[Tensor, ...]:
    o, options, _ = _unpack(arguments)
    return tuple(map(o.x.new_empty, [shape_of(o), *_kept_shapes(o, options)]))


def _gradient(*arguments: Any) -> Gradient:
    o, options, (upstream, of_x, *kept) = _unpack(arguments)
    plan, shapes = plan_for(o, options), _kept_shapes(o, options._replace(save=True))
    expected = zip(["weights", *_SAVED], zip(kept, shapes, strict=True), strict=True)
    require(o.x, upstream=(upstream, shape_of(o)), **dict(expected))
    weights, *saved = map(Tensor.contiguous, kept)
    return plan.gradient(o, upstream, of_x, weights, saved)


def _allocate_gradient(*arguments: Any) -> Gradient:
    o, _, (_, of_x, *_) = _unpack(arguments)
    return Gradient(
        o.x.new_empty(sum_size(o)),
        o.x.new_empty(o.x.shape if of_x else (0,)),
        o.x.new_empty(math.prod(shape_of(o)), o.x.shape[-2] - 1, o.hidden_dispersion.shape[0]),
    )


def _setup_context(ctx: Any, inputs: tuple[Any, ...], outputs: tuple[Tensor, ...]) -> None:
    o, ctx.options, _ = _unpack(inputs)
    _keep(ctx, o, outputs[1:])


def _backward(ctx: Any, upstream: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
    if upstream is None:
        return (None,) * (_TENSORS + _OPTIONS)
    (o, kept), wanted = _kept(ctx), ctx.needs_input_grad
    found = torch.ops.diffnet.gradient.default(*o, *ctx.options, upstream, wanted[0], *kept)
    return _by_operand(Gradient(*found), sum_places(o), wanted) + (None,) * _OPTIONS


_SCHEMA = operators.arguments_of(Operands, Options)
_KEPT = ", ".join(f"Tensor {name}" for name in ["weights", *_SAVED])
operators.define("estimate", _SCHEMA, 7, _estimate, _allocate_estimate, _backward, _setup_context)
operators.define(
    "gradient", f"{_SCHEMA}, Tensor upstream, bool of_x, {_KEPT}", 3, _gradient, _allocate_gradient
)
