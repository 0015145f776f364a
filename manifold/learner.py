"""Section 2.2's first model: k-means centres, local components and Gaussian influence."""

from typing import NamedTuple

import torch
from torch import Tensor

from manifold.kmeans import kmeans
from manifold.local import fit_curved, fit_flat, neighbourhoods, spread
from manifold.patches import Patches

WIDEST = 3  # times the median width: a stray point's patch must not reach over the rest


class Settings(NamedTuple):
    """What is chosen by held-out error."""

    patches: int = 1
    normals: int = 0  # directions in which a patch may curve
    overlap: float = 1.5  # a neighbourhood, in units of a patch's share of the samples
    ridge: float = 1e-2  # on the curvature
    width: float = 0.5  # of the influence, in units of the neighbourhood's spread


class Learner:
    """Builds patches for one set of distinct, shuffled points of about unit size."""

    def __init__(self, points: Tensor, dim: int, neighbours: int | None, seed: int) -> None:
        self.points, self.dim, self.seed = points, dim, seed
        self._neighbours = neighbours
        self._centres: dict[int, Tensor] = {}
        self._planes: dict[tuple[int, int], tuple[Tensor, Tensor, Tensor]] = {}

    def neighbours(self, settings: Settings) -> int:
        """The size of a neighbourhood: never so small that a patch has more unknowns."""
        unknowns = (self.dim + 1) * (self.dim + 2) / 2 if settings.normals else self.dim + 1
        share = max(len(self.points) / settings.patches, unknowns)
        return min(self._neighbours or round(settings.overlap * share), len(self.points))

    def planes(self, settings: Settings) -> tuple[Tensor, Tensor, Tensor]:
        """Each patch's samples, as indices, and the centre and axes of their best plane."""
        count, size = min(settings.patches, len(self.points)), self.neighbours(settings)
        if count not in self._centres:
            generator = torch.Generator().manual_seed(self.seed)
            self._centres[count] = kmeans(self.points, count, generator)
        if (count, size) not in self._planes:
            near = neighbourhoods(self.points, self._centres[count], size)
            plane = fit_flat(self.points[near], self._even(near), self._centres[count], self.dim)
            self._planes[count, size] = near, *plane
        return self._planes[count, size]

    def build(self, settings: Settings) -> Patches:
        near, centres, axes = self.planes(settings)
        return self.finish(settings, self.points[near], self._even(near), centres, axes)

    def finish(
        self, settings: Settings, samples: Tensor, weights: Tensor, centres: Tensor, axes: Tensor
    ) -> Patches:
        """Give planes their widths, which follow the local density, and their curvature."""
        widths = settings.width * spread((samples - centres[:, None]) @ axes.mT, weights)
        widths = widths.minimum(WIDEST * widths.median())
        if not settings.normals:
            return Patches(centres, axes, axes.new_zeros(len(axes), 0, self.dim, self.dim), widths)
        curved = fit_curved(samples, weights, centres, axes, settings.normals, settings.ridge)
        return Patches(*curved, widths)

    def _even(self, near: Tensor) -> Tensor:
        return self.points.new_full((*near.shape, 1), 1 / near.shape[1])
