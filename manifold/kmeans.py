"""Prototype centres."""

import torch
from torch import Tensor

ROUNDS = 15


def nearest(points: Tensor, centres: Tensor) -> Tensor:
    """The index of the centre nearest each point."""
    return torch.addmm(centres.square().sum(1), points, centres.T, alpha=-2).min(1).indices


def kmeans(points: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Lloyd's algorithm from a k-means++ start, on at least `count` points in random order."""
    # A hundred points place a centre well enough, but a small cluster must not be missed.
    points = points[: max(100 * count, 4000)]
    centres = _spread_out(points[: max(16 * count, 4000)], count, generator)
    for _ in range(ROUNDS):
        cells = nearest(points, centres)
        sizes = cells.bincount(minlength=count)[:, None]
        means = torch.zeros_like(centres).index_add(0, cells, points) / sizes
        previous, centres = centres, torch.where(sizes > 0, means, centres)
        if centres.equal(previous):
            break
    return centres


def _spread_out(points: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Draw each centre with odds of its squared distance from those already drawn."""
    norms = points.square().sum(1)
    odds = torch.full_like(norms, torch.inf)
    chosen = [0]
    for _ in range(count - 1):
        last = chosen[-1]
        odds = odds.minimum(torch.addmv(norms + norms[last], points, points[last], alpha=-2))
        total = odds.clamp_min(0).cumsum(0)
        draw = total[-1] * torch.rand((), generator=generator)
        chosen.append(int(torch.searchsorted(total, draw)))
    return points[chosen]
