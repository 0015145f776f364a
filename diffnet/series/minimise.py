"""Fitting a few hyperparameters."""

from collections.abc import Callable

import torch
from torch import Tensor


def minimised(loss: Callable[[Tensor], Tensor], start: Tensor) -> Tensor:
    """By torch's L-BFGS. SciPy's has threads of its own, which fight torch's for the cores."""
    point = start.clone().requires_grad_()
    optimiser = torch.optim.LBFGS(
        [point], max_iter=25, tolerance_change=1e-5, line_search_fn="strong_wolfe"
    )

    def closure() -> Tensor:
        value = loss(point)
        (point.grad,) = torch.autograd.grad(value, point)
        return value.detach()

    optimiser.step(closure)
    return point.detach()
