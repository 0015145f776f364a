"""The particle filter as a plain torch loop: its definition."""

import math

import torch
from torch import Tensor

from diffnet.kernels.arguments import Filtered, Filtering, by_sequence


def resample(
    log_weights: Tensor, offsets: Tensor, threshold: float | Tensor
) -> tuple[Tensor, Tensor]:
    """Each path's parent, and whether resampling was due, from normalised `(..., paths)`."""
    weights, paths = log_weights.double().exp(), log_weights.shape[-1]
    due = weights.square().sum(-1, keepdim=True) * threshold * paths > 1
    own = torch.arange(paths, device=weights.device)
    chosen = torch.searchsorted(weights.cumsum(-1), (own + offsets[..., None].double()) / paths)
    return chosen.clamp(max=paths - 1).where(due, own), due


def run(f: Filtering, threshold: float, out: Filtered) -> None:
    sequences, steps, paths, _ = f.push.shape
    recurrent, curvature = (by_sequence(m, sequences) for m in (f.recurrent, f.curvature))
    out.states[:, 0], out.log_weights[:, 0] = f.start, -math.log(paths)
    for t in range(steps):
        decay, gain, _, reach = f.steps[:, t, :, None, None].unbind(1)
        h, live = out.states[:, t], (t < f.counts)[:, None]
        z = h.sigmoid()
        terms = z * (f.evidence[:, t, None] - reach**2 / 2 * z @ curvature) + h * f.tilt[:, t, None]
        log_weights = out.log_weights[:, t] + terms.sum(-1) * live
        out.log_gains[:, t] = log_weights.logsumexp(-1) * live[:, 0]
        log_weights = log_weights.log_softmax(-1)
        parents, due = resample(log_weights, f.offsets[:, t], threshold * live)
        moved = (decay * h + gain * z @ recurrent.mT).take_along_dim(parents[..., None], 1)
        out.states[:, t + 1] = (moved + f.push[:, t]).where(live[..., None], h)
        out.log_weights[:, t + 1] = log_weights.masked_fill(due, -math.log(paths))
        out.parents[:, t] = parents
    out.shares.zero_()[:, steps] = out.log_weights[:, steps].exp()
    for t in reversed(range(steps)):
        out.shares[:, t].scatter_add_(1, out.parents[:, t], out.shares[:, t + 1].clone())
