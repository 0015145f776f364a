"""Where the samples lie on the patches, which themselves go on for ever."""

from typing import NamedTuple

import torch
from torch import Tensor

from manifold.local import neighbourhoods
from manifold.patches import Patches
from manifold.projector import Projector


class Coverage(NamedTuple):
    """A patch's cell is the samples that are nearer its centre than any other."""

    masses: Tensor  # the cell's share of the samples: (patches,)
    means: Tensor  # of the cell, along the patch's axes: (patches, dim)
    shapes: Tensor  # the Cholesky factor of its covariance there: (patches, dim, dim)
    reaches: Tensor  # from the centre to the cell's farthest point on the surface: (patches,)
    links: Tensor  # whether two cells touch: (patches, patches)


def measure_coverage(patches: Patches, points: Tensor) -> Coverage:
    projector, centres = Projector(patches), patches.centres
    points = projector(points)
    cells, lengths = projector.nearest(points), separations(centres)
    rows = []
    for i, (axes, width) in enumerate(zip(patches.axes, patches.widths, strict=True)):
        offsets = points[cells == i] - centres[i]
        mass = offsets.new_tensor(len(offsets) / len(points))
        offsets = offsets if len(offsets) else torch.zeros_like(centres[:1])
        along = offsets @ axes.T
        # One imagined sample, at the influence's width, gives a cell of one point some extent.
        extent = torch.eye(len(axes), dtype=width.dtype) * width**2 / len(along)
        shape = torch.linalg.cholesky(along.T.cov(correction=0) + extent)
        reach = offsets.norm(dim=1).max().maximum(width)
        advance = (offsets @ (centres - centres[i]).T).amax(0) / lengths[i].clamp_min(1e-300)
        rows.append((mass, along.mean(0), shape, reach, advance))
    masses, means, shapes, reaches, advances = map(torch.stack, zip(*rows, strict=True))
    gaps = lengths - advances - advances.T  # between cells, on the line through their centres
    return Coverage(masses, means, shapes, reaches, _links(patches, points, gaps))


def _links(patches: Patches, points: Tensor, gaps: Tensor) -> Tensor:
    """Cells touch where the luck of sampling explains the gap between them."""
    # One gap cuts a curve, so a far less likely one must be allowed there than on a surface.
    count = max(2, min(24 if patches.dim == 1 else 8, len(points) // 3))
    farthest = neighbourhoods(points, patches.centres, count)[:, -1]
    radii = (points[farthest] - patches.centres).norm(dim=1)
    links = gaps <= radii.minimum(radii[:, None]).maximum(radii.median())
    if patches.dim == 1:  # that allowance must not give short cuts past a third cell
        crossable = gaps.clamp_min(0).where(links, torch.inf)
        for row, own in zip(links, crossable, strict=True):
            others = row.nonzero()[:, 0]
            detours = crossable[others][:, others].maximum(own[others]).amin(1)
            row[others] = own[others] <= 3 * detours
    return links


def separations(centres: Tensor) -> Tensor:
    """The distances between all centres, exact even where they are small."""
    return torch.cdist(centres, centres, compute_mode="donot_use_mm_for_euclid_dist")
