"""k-means that needs no luck, for many sets of points at once."""

import math

import torch
from torch import Tensor


def cluster(points: Tensor, count: int) -> Tensor:
    """`count` centres for each set in `(sets, points, features)`.

    It starts from four times too many, half of them as far apart as can be, so that no cluster is
    missed, and then merges the pairs that cost least (Ward's rule).
    """
    size = points.shape[1]
    seeds = points[:, torch.arange(2 * count) * size // (2 * count)]
    distance = torch.cdist(points, seeds).amin(-1)
    for _ in range(2 * count):
        farthest = points.take_along_dim(distance.argmax(1)[:, None, None], 1)
        distance = distance.minimum((points - farthest).norm(dim=-1))
        seeds = torch.cat([seeds, farthest], 1)
    centres, sizes = _settle(points, seeds)
    while centres.shape[1] > count:
        centres, sizes = _merge_a_pair(centres, sizes)
    return _settle(points, centres)[0]


def nearest(points: Tensor, centres: Tensor) -> Tensor:
    """One-hot rows that name each point's closest centre."""
    closest = (centres.square().sum(-1)[..., None, :] / 2 - points @ centres.mT).min(-1).indices
    members = points.new_zeros(*closest.shape, centres.shape[-2])
    return members.scatter_(-1, closest[..., None], 1)


def evenly_drawn(groups: Tensor, count: int, most: int) -> tuple[Tensor, Tensor]:
    """Indices `(count, up to most)` spread evenly over each group, and which groups have any."""
    sizes = groups.bincount(minlength=count)
    taken = min(most, int(sizes.max()))
    within = torch.arange(taken, device=groups.device) * sizes[:, None] // taken
    places = ((sizes.cumsum(0) - sizes)[:, None] + within).clamp(max=len(groups) - 1)
    return groups.argsort(stable=True)[places], sizes > 0


def _settle(points: Tensor, centres: Tensor, rounds: int = 5) -> tuple[Tensor, Tensor]:
    for _ in range(rounds):
        members = nearest(points, centres)
        sizes = members.sum(1)[..., None]
        centres = torch.where(sizes > 0, members.mT @ points / sizes, centres)
    return centres, sizes


def _merge_a_pair(centres: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    sets, count, _ = centres.shape
    cost = (
        torch.cdist(centres, centres).square() * sizes * sizes.mT / (sizes + sizes.mT).clamp(min=1)
    )
    order = torch.arange(count, device=centres.device)
    pair = cost.masked_fill(order[:, None] >= order, math.inf).flatten(1).argmin(1)
    each, kept, dropped = torch.arange(sets, device=centres.device), pair // count, pair % count
    sizes[each, kept] += sizes[each, dropped]
    share = sizes[each, dropped] / sizes[each, kept].clamp(min=1)
    centres[each, kept] = centres[each, kept].lerp(centres[each, dropped], share)
    centres[each, dropped], sizes[each, dropped] = centres[:, -1].clone(), sizes[:, -1].clone()
    return centres[:, :-1], sizes[:, :-1]
