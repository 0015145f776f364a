"""The recursions as torch loops over logarithms: the definition of what the kernels compute.

A sequence of no frames scores 0. One with no legal path scores −∞, has zero posteriors and adds
no counts. Paths hold −1 wherever there is no state to name.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from hmm.kernels.chains import Chains, evidence_of, log_normalise, total_of
from seqbatch import frame_mask
from seqbatch.precision import widest


def score(c: Chains) -> tuple[Tensor]:
    """The log of the summed weight of all paths, `(M, B)`."""
    return _sweep(c, torch.logsumexp)[:1]


def forward(c: Chains) -> tuple[Tensor, Tensor]:
    """The score, and log P(zₜ | frames up to t), which is −∞ in the padding."""
    total, alpha = _sweep(c, torch.logsumexp)
    return total, log_normalise(alpha).to(total.dtype)


def smooth(c: Chains, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The score, weights · P(zₜ | all frames), and Σ weights · P(zₜ₋₁, zₜ | all frames)."""
    total, alpha = _sweep(c, torch.logsumexp)
    weights = torch.where(total > -math.inf, weights, 0)[..., None]
    posteriors = log_normalise(alpha).exp() * weights[..., None]  # right at each last frame
    counts = alpha.new_zeros(c.transition.shape)
    for t in reversed(range(1, alpha.shape[2])):
        came_from = log_normalise(alpha[:, :, t - 1, None, :] + c.transition.mT[:, None]).exp()
        pairs = came_from * posteriors[:, :, t, :, None]
        counts += pairs.sum(1).mT
        goes_on = (t < c.lengths)[..., None]
        posteriors[:, :, t - 1] = torch.where(goes_on, pairs.sum(-2), posteriors[:, :, t - 1])
    return total, posteriors.to(total.dtype), counts.to(total.dtype)


def best_path(c: Chains) -> tuple[Tensor, Tensor]:
    """The log-weight of the heaviest path, and the path. Ties go to the lower state."""
    total, alpha = _sweep(c, torch.amax)
    return total, _trace_back(c, total, alpha, lambda t, options: options.argmax(-1))


def draw_path(c: Chains, uniform: Tensor) -> tuple[Tensor, Tensor]:
    """The score, and a path drawn by its weight: `uniform[..., t]`, in [0, 1), picks state t."""

    def invert(t: int, options: Tensor) -> Tensor:
        cumulative = log_normalise(options).exp().cumsum(-1)
        return (cumulative > uniform[:, :, t, None] * cumulative[..., -1:]).byte().argmax(-1)

    total, alpha = _sweep(c, torch.logsumexp)
    return total, _trace_back(c, total, alpha, invert)


def _sweep(c: Chains, combine: Callable[[Tensor, int], Tensor]) -> tuple[Tensor, Tensor]:
    """α[t, j] = emission[t, j] + combineᵢ (α[t − 1, i] + transition[i, j]), and the total."""
    alpha, offset = evidence_of(c, widest(c.emission.device))
    for t in range(1, alpha.shape[2]):
        alpha[:, :, t] += combine(alpha[:, :, t - 1, :, None] + c.transition[:, None], -2)
    return total_of(c, alpha, offset, combine), alpha


def _trace_back(
    c: Chains, total: Tensor, alpha: Tensor, choose: Callable[[int, Tensor], Tensor]
) -> Tensor:
    path = c.lengths.new_zeros(alpha.shape[:3])
    state = torch.zeros_like(c.lengths)
    for t in reversed(range(alpha.shape[2])):
        onward = c.transition.mT.take_along_dim(state[..., None], 1)
        state = choose(t, alpha[:, :, t] + torch.where((t + 1 < c.lengths)[..., None], onward, 0))
        path[:, :, t] = state
    return path.where(frame_mask(c.lengths, alpha.shape[2]) & total.isfinite()[..., None], -1)
