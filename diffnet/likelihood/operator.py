"""Eq. 8 as a function whose gradient is eq. 15, and not the derivative of the paths.

Whatever traces or transforms torch sees the operators `diffnet::estimate` and `diffnet::gradient`.
Other calls go around torch's dispatcher, which would take longer than a small batch does on a GPU.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from diffnet.kernels import operators
from diffnet.kernels.checks import require
from diffnet.likelihood import vmap
from diffnet.likelihood.operands import (
    Operands,
    Options,
    Place,
    check_operands,
    shape_of,
    sum_places,
    sum_size,
)
from diffnet.likelihood.plans import plan_for, possible_saved_shapes
from seqbatch.checks import is_transformed
from seqbatch.kernels.autograd import mapped_first, without_second_derivative

_TENSORS, _OPTIONS = len(Operands._fields), len(Options._fields)


def estimate(o: Operands, options: Options) -> tuple[Tensor, Tensor]:
    """The value and the weights of an `Estimate`."""
    if torch.compiler.is_compiling() or is_in_torch_dispatch_mode() or is_transformed():
        return _operator(*o, *options)[:2]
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
        gradients = _by_operand(o, found.sums, found.x, ctx.plan.places, ctx.needs_input_grad)
        return *without_second_derivative("diffnet::estimate", gradients, *o, upstream), None


def _keep(ctx: Any, o: Operands, outputs: Any, others: Any = ()) -> None:
    ctx.save_for_backward(*o, *outputs, *others)
    ctx.mark_non_differentiable(*outputs)
    ctx.set_materialize_grads(False)  # zeros for those outputs would each take a launch


def _kept(ctx: Any) -> tuple[Operands, tuple[Tensor, ...]]:
    tensors = ctx.saved_tensors
    return Operands._make(tensors[:_TENSORS]), tensors[_TENSORS:]


def _by_operand(
    o: Operands, sums: Tensor, of_x: Tensor, places: dict[str, Place], wanted: Any
) -> tuple[Any, ...]:
    def of(name: str) -> Tensor | None:
        if name in places:  # a dispersion may be shared by the networks
            return places[name].within(sums).sum_to_size(getattr(o, name).shape)
        if name in ("x", "times"):  # `operands_of` refuses the second only if it is asked for
            return of_x if name == "x" else None
        raise NotImplementedError(f"eq. 15 gives no gradient for {name}: detach it")

    pairs = zip(Operands._fields, wanted, strict=False)
    return tuple([of(name) if needed else None for name, needed in pairs])


def _unpack(arguments: tuple[Any, ...]) -> tuple[Operands, Options, tuple[Any, ...]]:
    end = _TENSORS + _OPTIONS
    return Operands(*arguments[:_TENSORS]), Options(*arguments[_TENSORS:end]), arguments[end:]


def _saved_size(o: Operands, options: Options) -> int:
    """Room for what any implementation saves, for a trace may be run where another is chosen."""
    sizes = (sum(map(math.prod, shapes)) for shapes in possible_saved_shapes(o, options))
    return max(sizes) if options.save else 0


def _estimate(*arguments: Any) -> tuple[Tensor, ...]:
    o, options, _ = _unpack(arguments)
    value, weights, saved = plan_for(o, options).estimate(o)
    if spare := _saved_size(o, options) - sum(map(torch.numel, saved)):
        saved = [*saved, o.x.new_zeros(spare)]
    return value, weights, torch.cat([*map(torch.flatten, saved)]) if saved else o.x.new_empty(0)


def _allocate_estimate(*arguments: Any) -> tuple[Tensor, ...]:
    o, options, _ = _unpack(arguments)
    check_operands(o, options)
    shapes = shape_of(o), (math.prod(shape_of(o)), options.paths), (_saved_size(o, options),)
    return tuple(map(o.x.new_empty, shapes))


def _gradient(*arguments: Any) -> tuple[Tensor, Tensor]:
    o, options, (upstream, of_x, weights, flat) = _unpack(arguments)
    options, shape = options._replace(save=True), shape_of(o)
    plan = plan_for(o, options)
    require(
        o.x,
        upstream=(upstream, shape),
        weights=(weights, (math.prod(shape), options.paths)),
        saved=(flat, (_saved_size(o, options),)),
    )
    shapes = plan.implementation.saved_shapes(o)
    sizes = [*map(math.prod, shapes)]
    saved = [*map(Tensor.view, flat.contiguous()[: sum(sizes)].split(sizes), shapes)]
    return plan.gradient(o, upstream, of_x, weights.contiguous(), saved)[:2]


def _allocate_gradient(*arguments: Any) -> tuple[Tensor, Tensor]:
    o, _, (_, of_x, *_) = _unpack(arguments)
    return o.x.new_empty(sum_size(o)), o.x.new_empty(o.x.shape if of_x else (0,))


def _setup_context(ctx: Any, inputs: tuple[Any, ...], outputs: tuple[Tensor, ...]) -> None:
    o, ctx.options, _ = _unpack(inputs)
    _keep(ctx, o, outputs[1:])


def _backward(ctx: Any, upstream: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
    if upstream is None:
        return (None,) * (_TENSORS + _OPTIONS)
    (o, kept), wanted = _kept(ctx), ctx.needs_input_grad
    sums, of_x = torch.ops.diffnet.gradient.default(*o, *ctx.options, upstream, wanted[0], *kept)
    return _by_operand(o, sums, of_x, sum_places(o), wanted) + (None,) * _OPTIONS


def _map_estimate(info: Any, dims: tuple[Any, ...], *arguments: Any) -> Any:
    o, options, _ = _unpack(arguments)
    return vmap.estimate(info, o, dims[:_TENSORS], options)


def _map_gradient(info: Any, dims: tuple[Any, ...], *arguments: Any) -> Any:
    o, options, (upstream, of_x, *_) = _unpack(arguments)
    upstream = mapped_first(upstream, dims[_TENSORS + _OPTIONS], info.batch_size)
    return vmap.gradient(info, o, dims[:_TENSORS], options, upstream, of_x)


_SCHEMA = operators.arguments_of(Operands, Options)
_MORE = "Tensor upstream, bool of_x, Tensor weights, Tensor saved"
_operator = operators.define(
    "estimate", _SCHEMA, 3, _estimate, _allocate_estimate, _backward, _setup_context
)
operators.define("gradient", f"{_SCHEMA}, {_MORE}", 2, _gradient, _allocate_gradient)
torch.library.register_vmap("diffnet::estimate", _map_estimate)
torch.library.register_vmap("diffnet::gradient", _map_gradient)
