"""Distributions of the state at the first frame: ν in eq. 1."""

import math

import torch
from torch import Tensor, nn

from seqbatch.checks import check_constants, check_optional_tensors


class FixedStart(nn.Module):
    """X(0) = mean + spread · ε, never learned. With no columns in `spread`, a single point."""

    mean: Tensor  # (nodes,)
    spread: Tensor  # (nodes, sources)

    def __init__(self, mean: Tensor, spread: Tensor | None = None) -> None:
        super().__init__()
        check_optional_tensors(mean=mean, spread=spread)
        check_constants(mean=mean, spread=spread)
        spread = mean.new_zeros(len(mean), 0) if spread is None else spread
        if mean.ndim != 1 or spread.ndim != 2 or len(spread) != len(mean):
            raise ValueError("a start needs a mean (nodes,) and a spread (nodes, sources)")
        self.sources = spread.shape[1]
        self.register_buffer("mean", mean.detach().to(torch.get_default_dtype(), copy=True))
        self.register_buffer("spread", spread.detach().to(self.mean, copy=True))

    def forward(self, noise: Tensor, given: Tensor | None = None) -> Tensor:
        """States `(..., nodes)` from standard normal numbers `(..., sources)`."""
        return self.mean + noise @ self.spread.mT

    def noise_of(self, states: Tensor, given: Tensor | None = None) -> Tensor:
        """The least noise that gives these states."""
        return (states - self.mean) @ self.spread.pinverse().mT


class LearnedStart(nn.Module):
    """X(0) = mean + coupling · given + scale · ε for each network, with independent ε.

    States and what they are given are `(..., batch, paths, nodes)`.
    """

    def __init__(self, mean: Tensor, given: int = 0) -> None:
        super().__init__()
        self.sources = mean.shape[-1]
        self.mean = nn.Parameter(mean)
        self.log_scale = nn.Parameter(torch.zeros_like(mean))
        self.coupling = nn.Parameter(mean.new_zeros(*mean.shape, given)) if given else None

    def forward(self, noise: Tensor, given: Tensor | None = None) -> Tensor:
        return self._centre(given) + self.log_scale.exp()[..., None, None, :] * noise

    def noise_of(self, states: Tensor, given: Tensor | None = None) -> Tensor:
        return (states - self._centre(given)) / self.log_scale.exp()[..., None, None, :]

    def log_prob(self, states: Tensor, given: Tensor | None = None) -> Tensor:
        """The log-density of each node."""
        squares = self.noise_of(states, given).square()
        return -(squares + math.log(math.tau)) / 2 - self.log_scale[..., None, None, :]

    def _centre(self, given: Tensor | None) -> Tensor:
        mean = self.mean[..., None, None, :]
        if self.coupling is None or given is None:
            return mean
        return mean + given @ self.coupling.mT.unsqueeze(-3)
