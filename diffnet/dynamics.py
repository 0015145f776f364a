"""Drifts: the paper's, and any module."""

import math
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from diffnet.process import Process


class Dynamics(Process):
    """dX = (b + W sigmoid(X) − κX) dt + σ dB. `weight[i, j]` runs from node j to node i.

    With `lateral=False` the observed nodes are not connected to each other. The other arguments
    are those of `Process`.
    """

    connected: Tensor
    _saved_settings = (*Process._saved_settings, "lateral")

    def __init__(
        self,
        observed: int,
        hidden: int = 0,
        batch_shape: tuple[int, ...] = (),
        *,
        lateral: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(observed, hidden, batch_shape, **options)
        self.lateral, nodes = lateral, hidden + observed
        connected = torch.ones(nodes, nodes, dtype=torch.bool)
        connected[hidden:, hidden:] = lateral
        self.connected = nn.Buffer(connected, persistent=False)
        weight = torch.randn(*self.batch_shape, nodes, nodes) * connected / math.sqrt(nodes)
        weight[..., :hidden, :] *= self.learns_hidden_drift
        self.bias = nn.Parameter(torch.zeros(*self.batch_shape, nodes))
        self.weight = nn.Parameter(weight)

    def connections(self) -> Tensor:
        """W as the drift uses it."""
        return self.weight if self.lateral else self.weight * self.connected

    def activation(self, states: Tensor) -> Tensor:
        """Eqs. 16 and 17: b + W sigmoid(X), for states `(..., batch, nodes)`."""
        return self.bias[..., None, :] + states.sigmoid() @ self.connections().mT

    def log_prior(self, strength: float) -> Float[Tensor, "..."]:
        """The second term of eq. 18, −(α/2) ‖(b, W)‖², over what is learned. One a network."""
        first = 0 if self.learns_hidden_drift else self.hidden
        rows = self.bias.square() + self.connections().square().sum(-1)
        return -strength / 2 * rows[..., first:].sum(-1)

    def set_extra_state(self, state: Tensor) -> None:
        super().set_extra_state(state)
        self.lateral = bool(self.lateral)
        self.connected[self.hidden :, self.hidden :] = self.lateral


class Diffusion(Process):
    """dX = (drift(X) − κX) dt + σ dB, for any module from `(..., nodes)` to `(..., nodes)`.

    A `ParticleFilter` gives its likelihood. The other arguments are those of `Process`.

    Example:
        >>> drift = nn.Sequential(nn.Linear(5, 32), nn.Tanh(), nn.Linear(32, 5))
        >>> Diffusion(drift, observed=3, hidden=2).sample(4, 10).observed.shape
        torch.Size([4, 10, 3])
    """

    def __init__(self, drift: nn.Module, observed: int, hidden: int = 0, **options: Any) -> None:
        super().__init__(observed, hidden, **options)
        self.drift = drift

    def activation(self, states: Tensor) -> Tensor:
        drift = self.drift(states)
        if drift.shape[-1] != states.shape[-1]:
            raise ValueError(
                f"the drift gives {drift.shape[-1]} numbers for {states.shape[-1]} nodes"
            )
        return drift
