"""First derivatives for `torch.library` operators, and an error for any other derivative.

With `torch.library.register_autograd`, forward mode gives 0, and a second derivative leaves out
whatever the kernels did.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad


def register_gradient(
    library: torch.library.Library,
    name: str,
    backward: Callable[..., tuple[Tensor | None, ...]] | None = None,
    setup_context: Callable[[Any, tuple[Any, ...], Any], None] | None = None,
) -> None:
    """As `register_autograd`. With no `backward`, the operator's results have no gradient.

    `setup_context` must save each input that has a gradient, or a result that depends on it.
    """
    operator, title = getattr(getattr(torch.ops, library.ns), name).default, f"{library.ns}::{name}"

    def run(*inputs: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*inputs)

    class Differentiable(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *inputs: Any) -> Any:
            assert setup_context is not None
            setup_context(ctx, inputs, output := run(*inputs))
            return output

        @staticmethod
        def backward(ctx: Any, *slopes: Tensor | None) -> Any:
            assert backward is not None
            with torch.no_grad():
                gradients = backward(ctx, *slopes)
            return without_second_derivative(title, gradients, *ctx.saved_tensors, *slopes)

    def dispatch(*inputs: Any) -> Any:
        tensors = [value for value in inputs if isinstance(value, Tensor)]
        if any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors):
            raise NotImplementedError(f"{title} has no forward-mode derivative; use backward()")
        if backward and torch.is_grad_enabled() and any(t.requires_grad for t in tensors):
            return Differentiable.apply(*inputs)
        return run(*inputs)

    library.impl(name, dispatch, "Autograd")


def without_second_derivative(
    title: str, gradients: tuple[Tensor | None, ...], *causes: Tensor | None
) -> tuple[Tensor | None, ...]:
    """What a `backward` should return for gradients that it found outside autograd."""
    if not torch.is_grad_enabled():
        return gradients
    return tuple(g if g is None else _Final.apply(title, g, *causes) for g in gradients)


class _Final(torch.autograd.Function):
    """A gradient that depends on `causes`, and raises an error if it is asked how."""

    @staticmethod
    def forward(ctx: Any, title: str, gradient: Tensor, *causes: Tensor | None) -> Tensor:
        ctx.title = title
        return gradient.clone()

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> Any:
        raise NotImplementedError(f"{ctx.title} has no second derivative")
