"""Fitting each patch to the samples around its centre."""

import math

import torch
from torch import Tensor

from manifold.patches import orthonormalise


def neighbourhoods(points: Tensor, centres: Tensor, count: int) -> Tensor:
    """The indices of the `count` points nearest each centre, nearest first: `(centres, count)`."""
    squared = torch.addmm(points.square().sum(1), centres, points.T, alpha=-2)
    return squared.topk(count, largest=False).indices


def principal_axes(rows: Tensor, count: int) -> Tensor:
    """The leading right singular vectors of `(..., rows, features)`: `(..., count, features)`."""
    if count <= rows.shape[-2] < rows.shape[-1]:  # solve the smaller of the two eigenproblems
        return orthonormalise(principal_axes(rows.mT, count) @ rows)
    return torch.linalg.eigh(rows.mT @ rows).eigenvectors.flip(-1)[..., :count].mT


def fit_flat(samples: Tensor, weights: Tensor, anchors: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """Weighted principal components of `(patches, samples, features)`.

    `weights` is `(patches, samples, 1)` and sums to one over the samples. Returns each plane's
    point closest to its anchor, and its axes.
    """
    means = weights.mT @ samples
    axes = principal_axes((samples - means) * weights.sqrt(), dim)
    return (means + (anchors[:, None] - means) @ axes.mT @ axes)[:, 0], axes


def fit_curved(
    samples: Tensor, weights: Tensor, centres: Tensor, axes: Tensor, normals: int, ridge: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Bend flat patches to their samples, and return centres, frames and curvatures.

    What a plane leaves unexplained is regressed on 1, t and t tᵀ. The first two terms move and
    tilt the plane until it touches the surface; the third is the curvature, of which the
    `normals` strongest directions are kept.
    """
    dim = axes.shape[1]
    i, j = torch.triu_indices(dim, dim)
    # Counting mixed terms √2 times makes the ridge the same however the axes are turned.
    multiplicity = samples.new_full(i.shape, math.sqrt(2)).where(i != j, 1)
    penalty = samples.new_tensor([1e-9] * (1 + dim) + [ridge] * len(i)).diag()
    for _ in range(2):
        offsets = samples - centres[:, None]
        along = offsets @ axes.mT
        unit = spread(along, weights)[:, None, None]
        t = along / unit
        terms = torch.cat([torch.ones_like(weights), t, t[..., i] * t[..., j] * multiplicity], 2)
        weighted = (weights * terms).mT
        unexplained = weighted @ offsets - weighted @ along @ axes
        fitted = torch.linalg.solve(weighted @ terms + penalty, unexplained)
        shift, tilt, bend = fitted.split([1, dim, len(i)], 1)
        centres = centres + shift[:, 0]
        axes = orthonormalise(axes + tilt / unit)
    bend = bend - bend @ axes.mT @ axes
    frames = orthonormalise(torch.cat([axes, principal_axes(bend, normals)], 1))
    entries = frames[:, dim:] @ bend.mT / (multiplicity * unit**2)
    curvatures = entries.new_zeros(*entries.shape[:2], dim, dim)
    curvatures[..., i, j] = curvatures[..., j, i] = entries
    return centres, frames, curvatures


def spread(along: Tensor, weights: Tensor) -> Tensor:
    """Each patch's root mean square coordinate, from `(patches, samples, dim)`."""
    return (weights * along.square()).sum(1).mean(1).sqrt().clamp_min(1e-12)
