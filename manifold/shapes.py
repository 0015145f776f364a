"""Points on manifolds whose truth is known, drawn with torch's own random state."""

import math

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize


def sphere(count: int, dim: int = 2) -> Float[Tensor, "count features"]:
    """Points spread evenly on the unit sphere in `dim + 1` dimensions; a circle if `dim` is 1."""
    return normalize(torch.randn(count, dim + 1), dim=1)


def torus(count: int) -> Float[Tensor, "count 3"]:
    """A tube of radius 1 around a circle of radius 2."""
    around, across = 2 * math.pi * torch.rand(2, count)
    radius = 2 + across.cos()
    return torch.stack([radius * around.cos(), radius * around.sin(), across.sin()], 1)


def swiss_roll(count: int) -> Float[Tensor, "count 3"]:
    """A sheet 21 wide, rolled one and a half times around the second axis."""
    turn = 1.5 * math.pi * (1 + 2 * torch.rand(count))
    return torch.stack([turn * turn.cos(), 21 * torch.rand(count), turn * turn.sin()], 1)


def bars(degrees: Float[Tensor, "*batch"], width: float = 2) -> Float[Tensor, "*batch 256"]:
    """Flattened 16 × 16 images of a white bar, turned about their centre (section 3.4)."""
    x = torch.arange(16).to(degrees) - 7.5
    y, angle = x[:, None], degrees.deg2rad()[..., None, None]
    along, across = x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()
    image = (7.5 - along.abs()).clamp(0, 1) * ((width + 1) / 2 - across.abs()).clamp(0, 1)
    return image.flatten(-2)


def embed(
    points: Float[Tensor, "count given"], features: int, noise: float = 0
) -> Float[Tensor, "count features"]:
    """Turn points at random into more dimensions, and add Gaussian noise to every coordinate.

    The noise's deviation is `noise` times the points' root mean square distance from their mean.
    """
    turned = points @ torch.linalg.qr(torch.randn(features, points.shape[1]).to(points)).Q.T
    return turned.add_(torch.randn_like(turned), alpha=noise * float(points.var(0).sum().sqrt()))
