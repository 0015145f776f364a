"""Learned categorical distributions: first states, transitions and mixture weights."""

import math

import torch
from torch import Tensor, nn


class Categorical(nn.Module):
    """Distributions over the last dimension. Calling it gives their log-probabilities.

    What has probability 0 in `start` stays forbidden. `prior` is a Dirichlet prior: that many
    imagined draws a distribution, spread evenly over what is allowed.
    """

    start: Tensor
    forbidden: Tensor
    evenly: Tensor

    def __init__(self, start: Tensor, prior: float) -> None:
        super().__init__()
        if not prior >= 0:
            raise ValueError(f"prior must be at least 0, not {prior}")
        self.prior = prior
        self.register_buffer("start", (start / start.sum(-1, keepdim=True)).detach().contiguous())
        allowed = (self.start > 0).to(self.start.dtype)
        self.register_buffer("forbidden", self.start == 0)
        self.register_buffer("evenly", allowed / allowed.sum(-1, keepdim=True))
        self.logits = nn.Parameter(torch.empty_like(self.start))
        self.reset()

    def forward(self) -> Tensor:
        return self.logits.masked_fill(self.forbidden, -math.inf).log_softmax(-1)

    def reset(self) -> None:
        self.assign(self.start)

    @torch.no_grad()
    def assign(self, probabilities: Tensor) -> None:
        # Finite logits, because weight decay would turn −inf into NaN.
        logits = probabilities.clamp(min=torch.finfo(probabilities.dtype).tiny).log()
        self.logits.copy_(logits.masked_fill(self.forbidden, 0))

    def estimate(self, counts: Tensor) -> None:
        """Maximise Σ counts · log p + `log_prior`. A row with nothing to go by stays as it is."""
        counts = counts.add(self.evenly, alpha=self.prior)
        total = counts.sum(-1, keepdim=True)
        self.assign(torch.where(total > 0, counts / total, self().exp()))

    def log_prior(self) -> Tensor:
        """Up to a constant, for each distribution."""
        return self.prior * (self.evenly * self().masked_fill(self.forbidden, 0)).sum(-1)
