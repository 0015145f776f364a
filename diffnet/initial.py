"""Distributions of the state at the first frame: ν in eq. 1."""

import math

import torch
from torch import Tensor, nn


class FixedStart(nn.Module):
    """X(0) = mean + spread · ε, never learned. With no columns in `spread`, a single point."""

    mean: Tensor  # (nodes,)
    spread: Tensor  # (nodes, sources)

    def __init__(self, mean: Tensor, spread: Tensor | None = None) -> None:
        super().__init__()
        spread = mean.new_zeros(len(mean), 0) if spread is None else spread
        if mean.ndim != 1 or spread.ndim != 2 or len(spread) != len(mean):
            raise ValueError("a start needs a mean (nodes,) and a spread (nodes, sources)")
        self.sources = spread.shape[1]
        self.register_buffer("mean", mean.detach().to(torch.get_default_dtype(), copy=True))
        self.register_buffer("spread", spread.detach().to(self.mean, copy=True))

    def forward(self, noise: Tensor) -> Tensor:
        """States `(..., nodes)` from standard normal numbers `(..., sources)`."""
        return self.mean + noise @ self.spread.mT


class LearnedStart(nn.Module):
    """Independent Gaussian nodes, with a mean and a deviation for each network."""

    def __init__(self, mean: Tensor) -> None:
        super().__init__()
        self.sources = mean.shape[-1]
        self.mean = nn.Parameter(mean)
        self.log_scale = nn.Parameter(torch.zeros_like(mean))

    def forward(self, noise: Tensor) -> Tensor:
        """States `(..., batch, paths, nodes)` from standard normal numbers of that shape."""
        return self.mean[..., None, None, :] + self.log_scale.exp()[..., None, None, :] * noise

    def log_prob(self, states: Tensor) -> Tensor:
        """The log-density of `(..., batch, paths, nodes)`, as `(..., batch, paths)`."""
        mean, log_scale = self.mean[..., None, None, :], self.log_scale[..., None, None, :]
        deviations = (states - mean) / log_scale.exp()
        return -(deviations.square() / 2 + log_scale + math.log(2 * math.pi) / 2).sum(-1)
