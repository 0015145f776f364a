"""Points that are one measurement, repeated with jitter."""

import torch
from torch import Tensor

from manifold.projector import blockwise

PROBES = 256  # points whose neighbours are looked at


def repeat_radius(points: Tensor) -> float:
    """The distance within which shuffled `points` are repeats, or 0 if there are few such.

    A repeat has neighbours within r, and no more within 2r. On a manifold of any dimension and
    density, chance does that to a quarter of the points at most. Clumps that hold more points
    than there are clumps count as separate parts of the manifold instead.
    """
    probes, most = points[:PROBES], int(len(points) ** 0.5)
    distances = torch.cdist(probes, points).topk(most + 1, largest=False).values[:, 1:]
    inner, outer = distances[:, :-1], distances[:, 1:] / 2
    opens, closes = (ends[inner < outer].sort().values for ends in (inner, outer))
    gaps = torch.arange(1, len(opens) + 1) - torch.searchsorted(closes, opens, right=True)
    if not len(gaps) or gaps.max() < len(probes) / 4 + 2 * len(probes) ** 0.5:
        return 0.0
    return 2 * float(opens[gaps.argmax()]) + 1e-7 * float(points.abs().max())  # `cdist` rounds


def merge_repeats(points: Tensor) -> tuple[Tensor, Tensor]:
    """The mean of each clump of repeats, and the index of its first point."""
    centred, own = points - points.mean(0), torch.arange(len(points))
    if not (radius := repeat_radius(centred)):
        return points, own

    def first_within(rows: Tensor) -> Tensor:
        return (torch.cdist(rows, centred) < radius).byte().argmax(1)

    first = blockwise(first_within, centred, PROBES).minimum(own)
    while not first.equal(first[first]):
        first = first[first]
    kept, clump, sizes = first.unique(return_inverse=True, return_counts=True)
    means = points.new_zeros(len(kept), points.shape[1]).index_add_(0, clump, points)
    means, again = merge_repeats(means / sizes[:, None])  # there may be repeats of repeats
    return means, kept[again]
