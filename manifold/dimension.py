"""The dimension of a manifold, from how local principal values grow with the neighbourhood."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from manifold.local import neighbourhoods

PROBES = 64  # neighbourhoods that are averaged
THINNED = 192  # samples that stand for a larger neighbourhood
GAP = 2.0  # a fall by this factor, from one direction to the next, is clear
GROWTH = 1.05  # a value that rises by less than this is noise


def principal_values(
    points: Float[Tensor, "points features"], sizes: Sequence[int]
) -> Float[Tensor, "sizes features"]:
    """Local standard deviations along the principal axes, for each size of neighbourhood.

    They are averaged over neighbourhoods across the data, largest first (the paper's figure 4b).
    """
    if not sizes or not 2 <= min(sizes) <= max(sizes) <= len(points):
        raise ValueError(f"sizes must be from 2 to the number of points, {len(points)}")
    points = points - points.mean(0)
    near = neighbourhoods(points, points[:: max(1, len(points) // PROBES)][:PROBES], max(sizes))
    rows = []
    for size in sizes:
        samples = points[near[:, torch.linspace(0, size - 1, min(size, THINNED)).round().long()]]
        values = torch.linalg.svdvals(samples - samples.mean(1, keepdim=True))
        values = values[values[:, 0] <= 5 * values[:, 0].median()].mean(0)  # without stray points
        rows.append(pad(values, (0, points.shape[1] - len(values))) / (samples.shape[1] - 1) ** 0.5)
    return torch.stack(rows)


def estimate_dimension(points: Tensor) -> int:
    """The number of directions that grow with the neighbourhood, and lead the rest clearly.

    As a neighbourhood's radius r grows, tangent values grow like r, those due to curvature like
    r² from far below, and those due to noise not at all. The finest scale at which a clear lead
    appears, and holds at the next scale, gives the answer.
    """
    count, features = points.shape
    sizes = [6 * 2**step for step in range(10) if 6 * 2**step <= max(count // 3, min(count, 24))]
    sizes = sizes if len(sizes) > 1 else [max(2, count // 2), count]
    values = principal_values(points, sizes)
    values = values.clamp_min(1e-5 * values[:, :1])  # the rest is rounding
    reach = min(2, len(sizes) - 1)
    fine, coarse = values[:-reach], values[reach:]
    votes = [_lead(*scale) for scale in zip(fine, coarse, sizes, strict=False)]

    steady = [vote for vote, following in pairwise(votes) if vote == following]
    found = [vote for vote in steady + votes if vote]
    # A curved surface is also led by all the directions that it spans. If the last of those keeps
    # pace with the first to the coarsest scale it is likely curvature: prefer any smaller answer.
    span, rate = int((coarse[-1] > GAP * coarse[-1, -1]).sum()), values[-1] / values[-2]
    if span and rate[span - 1] > rate[0] ** 0.75:
        found.sort(key=lambda vote: vote >= span)
    if found:
        return found[0]
    # Real data seldom has a clear lead: count the directions that share the growth.
    growth = (coarse[-1] ** 2 - fine[-1] ** 2).clamp_min(1e-12 * coarse[-1, 0] ** 2)
    return min(round(float(growth.sum() ** 2 / growth.square().sum())), features - 1)


def _lead(fine: Tensor, coarse: Tensor, size: int) -> int:
    """How many directions grow between two scales and clearly lead the rest; 0 if none do."""
    growth, rate = (coarse**2 - fine**2).clamp_min(0).sqrt(), coarse / fine
    fall = growth[:-1] / growth[1:]
    # A smaller value that grows faster is curvature, so there half the usual lead will do.
    curvature = (rate[1:] > GROWTH * rate[:-1]) & (fall > GAP**0.5)
    clear = (fall > GAP) | curvature | (fine[:-1] > 1.5 * GAP * fine[1:])
    grown = (rate > GROWTH).cumprod(0).bool()
    leads = (grown[:-1] & clear)[: size // 2]  # a few samples cannot show many directions
    return int(leads.nonzero()[0]) + 1 if leads.any() else 0
