"""k-means that needs no luck, for many sets of points at once."""

import math

import torch
from torch import Tensor

from seqbatch.chunks import chunk_elements


def cluster(points: Tensor, count: int) -> Tensor:
    """`count` centres for each set in `(sets, points, features)`.

    It starts from four times too many, half of them as far apart as can be, so that no cluster is
    missed, and then merges the pairs that cost least (Ward's rule).
    """
    seeds = [points[:, torch.arange(2 * count) * points.shape[1] // (2 * count)]]
    norms, columns = points.square().sum(-1)[:, None], points.mT.contiguous()
    distance = (points - _chosen(seeds[0], nearest(points, seeds[0]))).square().sum(-1)[:, None]
    for _ in range(2 * count):
        seeds.append(farthest := _chosen(points, distance.argmax(-1)))
        to_farthest = torch.baddbmm(norms, farthest, columns, alpha=-2)
        distance = distance.minimum(to_farthest + farthest.square().sum(-1, keepdim=True))
    centres, sizes = _lloyd(points, torch.cat(seeds, 1), rounds=2)
    return _lloyd(points, _ward(centres, sizes, count), rounds=5)[0]


def nearest(points: Tensor, centres: Tensor) -> Tensor:
    """The index of each point's closest centre."""
    size = max(1, chunk_elements(points.device) // 4 // centres.shape[:2].numel())
    halves = centres.square().sum(-1)[:, None] / 2
    parts = (torch.baddbmm(halves, part, centres.mT, alpha=-1) for part in points.split(size, 1))
    return torch.cat([part.min(-1).indices for part in parts], 1)


def evenly_drawn(groups: Tensor, count: int, most: int) -> tuple[Tensor, Tensor]:
    """Indices `(count, up to most)` spread evenly over each group, and which groups have any."""
    sizes = groups.bincount(minlength=count)
    taken = min(most, int(sizes.max()))
    within = torch.arange(taken, device=groups.device) * sizes[:, None] // taken
    places = ((sizes.cumsum(0) - sizes)[:, None] + within).clamp(max=len(groups) - 1)
    return groups.argsort(stable=True)[places], sizes > 0


def _lloyd(points: Tensor, centres: Tensor, rounds: int) -> tuple[Tensor, Tensor]:
    sets = torch.arange(len(points), device=points.device)[:, None]
    counted = torch.cat([points, torch.ones_like(points[..., :1])], -1)
    for _ in range(rounds):
        sums = counted.new_zeros(*centres.shape[:2], counted.shape[-1])
        sums.index_put_((sets, nearest(points, centres)), counted, accumulate=True)
        sizes = sums[..., -1:]
        centres = torch.where(sizes > 0, sums[..., :-1] / sizes, centres)
    return centres, sizes


def _ward(centres: Tensor, sizes: Tensor, count: int) -> Tensor:
    """Merge clusters until `count` are left, many pairs at a time.

    Two that are each other's cheapest partner stay so, whatever else is merged. They would be
    merged in time if fewer clusters than must go have a cheaper partner.
    """
    while True:
        left = (sizes > 0).sum(1)
        kept = (sizes[..., 0] == 0).byte().argsort(stable=True)[:, : max(count, int(left.max()))]
        centres, sizes = _chosen(centres, kept), _chosen(sizes, kept)
        if centres.shape[1] == count:
            return centres
        costs = torch.cdist(centres, centres).square_().div_(1 / sizes + 1 / sizes.mT)
        costs = costs.minimum(costs.mT).masked_fill_((sizes == 0) | (sizes.mT == 0), math.inf)
        costs.diagonal(dim1=1, dim2=2).fill_(math.inf)
        cost, partner = costs.min(-1)
        own = torch.arange(cost.shape[1], device=cost.device)
        mutual, excess = partner.gather(1, partner) == own, left - count
        first = mutual & (own < partner) & (torch.searchsorted(cost.sort().values, cost) < excess)
        first &= first.cumsum(1) <= excess  # where costs are equal
        added = _chosen(sizes, partner) * first[..., None]
        centres = centres.lerp(_chosen(centres, partner), added / (sizes + added).clamp(min=1))
        sizes = (sizes + added).masked_fill_((mutual & first.gather(1, partner))[..., None], 0)


def _chosen(rows: Tensor, indices: Tensor) -> Tensor:
    return rows.take_along_dim(indices[..., None], 1)
