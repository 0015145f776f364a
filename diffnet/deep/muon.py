"""Momentum with orthogonalised updates, which trains small encoders in far fewer steps."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_QUINTIC = 3.4445, -4.7750, 2.0315  # those of `torch.optim.Muon`


class Muon(torch.optim.Optimizer):
    """`torch.optim.Muon`, with its updates sized like AdamW's.

    That one refuses convolutions' weights, and works in bfloat16, which is slow on most CPUs.
    """

    def __init__(self, weights: Iterable[Tensor], lr: Tensor, weight_decay: float) -> None:
        super().__init__([{"params": weights}], {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                if not (state := self.state[weight]):
                    state["momentum"] = torch.zeros_like(weight)
                nesterov = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 0.1), 0.9)
                update = orthogonalised(nesterov.flatten(1))
                size = 0.2 * max(update.shape) ** 0.5
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.addcmul_(update.reshape_as(weight), group["lr"], value=-size)


def orthogonalised(matrix: Tensor) -> Tensor:
    """With its singular values brought near 1 by five Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = _QUINTIC
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
