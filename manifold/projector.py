"""Eq. 1, the closest point, arranged as matrix products."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from manifold.patches import Patches, foot, heights, orthonormalise
from seqbatch.chunks import chunk_elements

TILE = 64  # queries that meet one patch in one small matrix product


def blockwise(function: Callable[[Tensor], Tensor], x: Tensor, size: int) -> Tensor:
    """`function(x)`, `size` rows at a time, so that memory is that of the result."""
    if x.shape[0] <= size:
        return function(x)
    blocks = x.split(size)
    first = function(blocks[0])
    if first.requires_grad:
        return torch.cat([first, *map(function, blocks[1:])])
    result = first.new_empty(len(x), *first.shape[1:])
    result[:size] = first
    for target, block in zip(result.split(size)[1:], blocks[1:], strict=True):
        target.copy_(function(block))
    return result


class Projector:
    """P(x) = Σᵢ Gᵢ(x) Pᵢ(x) / Σᵢ Gᵢ(x), eq. 1, for `(points, features)`.

    Both a query's closeness to a centre and its coordinates in that patch's frame are products
    with the patch's `basis`, and Pᵢ(x) is a combination of the same rows. So eq. 1 is a product
    with all the bases, a little arithmetic, and a product back: no tensor of points × patches ×
    features is ever made. The products lose digits far from zero, so keep the data near it.
    """

    def __init__(self, patches: Patches) -> None:
        self.patches = patches
        centres, frames = patches.centres[None], patches.frames.transpose(0, 1)
        self.basis = torch.cat([centres, frames])  # (1 + dim + normals, patches, features)
        self.bias = -(torch.cat([centres / 2, frames]) * centres).sum(2, keepdim=True)
        self.sharpness = math.log2(math.e) / patches.widths[:, None] ** 2
        self._rows, self._row_bias = self.basis.flatten(0, 1), self.bias.flatten(0, 1)
        self._sections = (1, patches.dim, patches.normals)
        (count, features), device = patches.centres.shape, patches.centres.device
        elements = chunk_elements(device)
        self.block_size = self._dense_size = max(TILE, elements // len(self._rows))
        self._prunes = device.type == "cpu"  # a GPU would have to wait for the list of pairs
        if self._prunes:
            sparse_size = min(2 * elements, 256 * elements // features) // count
            self.block_size = max(self._dense_size, sparse_size)

    def __call__(self, x: Tensor) -> Tensor:
        if x.shape[0] <= self._dense_size:
            return self._dense(x)
        return blockwise(self._sparse if self._prunes else self._dense, x, self.block_size)

    def closeness(self, x: Tensor) -> Tensor:
        """(‖x‖² − ‖x − cᵢ‖²) / 2: `(patches, points)`."""
        return torch.addmm(self.bias[0], self.basis[0], x.T)

    def nearest(self, x: Tensor) -> Tensor:
        """The patch whose centre is nearest each point."""
        return blockwise(lambda block: self.closeness(block).max(0).indices, x, self.block_size)

    def partition(self, closeness: Tensor) -> Tensor:
        """The partition of unity of eq. 1, from Gᵢ = exp(−(‖x − cᵢ‖² − minⱼ ‖x − cⱼ‖²) / 2σᵢ²).

        The paper has no minimum, and with equal widths it cancels. With unequal ones it keeps
        the widest Gaussian from taking every query that lies off the surface.
        """
        exponents = (closeness - closeness.amax(-2, keepdim=True)) * self.sharpness
        # `exp` and `softmax` would wake torch's threads; smaller powers would be slow denormals.
        influence = exponents.clamp_min(-60).exp2()
        return influence / influence.sum(-2, keepdim=True)

    def tangents(self, x: Tensor) -> Tensor:
        """Orthonormal tangents `(points, dim, features)` at points of the surface.

        They are the nearest patch's axes carried through P, by central differences. Unlike the
        eigenvectors of a blend, that has a finite gradient where all directions are alike.
        """
        patch = self.nearest(x)
        steps = self.patches.axes[patch] * self.patches.widths[patch, None, None] / 32
        probes = torch.stack([x[:, None] + steps, x[:, None] - steps])
        ahead, behind = self(probes.flatten(0, 2)).view_as(probes)
        return orthonormalise(ahead - behind + 1e-4 * steps)  # of full rank even where P is not

    def _dense(self, x: Tensor) -> Tensor:
        """Every patch for every query."""
        local = torch.addmm(self._row_bias, self._rows, x.T).view(*self.basis.shape[:2], -1)
        closeness, along, across = local.split_with_sizes(self._sections)
        terms = _terms(self.partition(closeness), along, across, self.patches.curvatures)
        return terms.flatten(0, 1).T @ self._rows

    def _sparse(self, x: Tensor) -> Tensor:
        """Only the pairs of patch and query whose weight would survive rounding."""
        weights = self.partition(self.closeness(x))
        counted = ~(weights <= torch.finfo(x.dtype).eps)  # a NaN counts, and so comes out
        if 4 * counted.count_nonzero() > counted.numel():
            return blockwise(self._dense, x, self._dense_size)
        patch, query, filled = _tiles(counted)
        basis = self.basis.transpose(0, 1).index_select(0, patch)
        gathered = x.index_select(0, query.flatten()).unflatten(0, query.shape)
        local = (basis @ gathered.mT).transpose(0, 1) + self.bias[:, patch]
        _, along, across = local.split_with_sizes(self._sections)
        weights = (weights[patch[:, None], query] * filled)[None]
        terms = _terms(weights, along, across, self.patches.curvatures[patch])
        shares = terms.permute(1, 2, 0) @ basis
        return torch.zeros_like(x).index_add_(0, query.flatten(), shares.flatten(0, 1))


def _terms(weights: Tensor, along: Tensor, across: Tensor, curvatures: Tensor) -> Tensor:
    """Each patch's weighted closest point, as coefficients of its centre, axes and normals."""
    if not across.shape[0]:
        return torch.cat([weights, weights * along])
    height = heights(curvatures, along)
    stretch = foot(along, across, height)
    linear = weights * stretch
    return torch.cat([weights, linear * along, linear * stretch * height])


def _tiles(counted: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Pack the true entries of `(patches, queries)` into tiles of one patch each.

    Returns each tile's patch, its `TILE` queries, and which of those are not mere padding.
    """
    patch, query = counted.nonzero(as_tuple=True)
    sizes = patch.bincount(minlength=len(counted))
    padding = -sizes % TILE
    owners = torch.repeat_interleave((sizes + padding) // TILE)
    slots = torch.arange(len(patch), device=patch.device) + pad(padding.cumsum(0), (1, 0))[patch]
    tiles = query.new_full((len(owners) * TILE,), -1).index_put_((slots,), query).view(-1, TILE)
    return owners, tiles.clamp_min(0), tiles >= 0
