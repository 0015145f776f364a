"""First derivatives for `torch.library` operators, and an error for any other derivative.

With `torch.library.register_autograd`, forward mode gives 0, and a second derivative leaves out
whatever the kernels did.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from seqbatch.checks import is_transformed


def register_gradient(
    library: torch.library.Library,
    name: str,
    backward: Callable[..., tuple[Tensor | None, ...]] | None = None,
    setup_context: Callable[[Any, tuple[Any, ...], Any], None] | None = None,
) -> Callable[..., Any]:
    """As `register_autograd`. With no `backward`, the operator's results have no gradient.

    `setup_context` must save each input that has a gradient, or a result that depends on it.
    Returns the operator as a function that `torch.func` can differentiate too.
    """
    operator, title = getattr(getattr(torch.ops, library.ns), name).default, f"{library.ns}::{name}"

    def run(*inputs: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*inputs)

    class Differentiable(torch.autograd.Function):
        generate_vmap_rule = True  # from the operators' own rules
        forward = staticmethod(run)

        @staticmethod
        def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
            assert setup_context is not None
            setup_context(ctx, inputs, output)

        @staticmethod
        def backward(ctx: Any, *slopes: Tensor | None) -> Any:
            assert backward is not None
            with torch.no_grad():
                gradients = backward(ctx, *slopes)
            return without_second_derivative(title, gradients, *ctx.saved_tensors, *slopes)

        @staticmethod
        def jvp(*_: Any) -> Any:
            raise NotImplementedError(f"{title} has no forward-mode derivative; use backward()")

    def dispatch(*inputs: Any) -> Any:
        tensors = [value for value in inputs if isinstance(value, Tensor)]
        if any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors):
            Differentiable.jvp()
        if backward and torch.is_grad_enabled() and any(t.requires_grad for t in tensors):
            return Differentiable.apply(*inputs)
        return run(*inputs)

    def call(*inputs: Any) -> Any:
        # `torch.func` cannot follow an `autograd.Function` that is applied inside the dispatcher.
        return Differentiable.apply(*inputs) if backward and is_transformed() else operator(*inputs)

    library.impl(name, dispatch, "Autograd")
    return call


def mapped_first(tensor: Tensor, dim: int | None, size: int) -> Tensor:
    """For a rule of `vmap`: with the mapped dimension first, or repeated if it has none."""
    return tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)


def without_second_derivative(
    title: str, gradients: tuple[Tensor | None, ...], *causes: Tensor | None
) -> tuple[Tensor | None, ...]:
    """What a `backward` should return for gradients that it found outside autograd."""
    if not torch.is_grad_enabled():
        return gradients
    return tuple(g if g is None else _Final.apply(title, g, *causes) for g in gradients)


class _Final(torch.autograd.Function):
    """A gradient that depends on `causes`, and raises an error if it is asked how."""

    generate_vmap_rule = True

    @staticmethod
    def forward(title: str, gradient: Tensor, *causes: Tensor | None) -> Tensor:
        return gradient.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], _: Tensor) -> None:
        ctx.title = inputs[0]

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> Any:
        raise NotImplementedError(f"{ctx.title} has no second derivative")
