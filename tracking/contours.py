"""Lip contours and their coding (Bregler and Omohundro, section 4.1).

A contour is 40 points, x then y, with pixel centres at whole numbers. Point 0 is the corner on the
image's left, 1 to 19 the upper lip, 20 the other corner and 21 to 39 the lower lip.
"""

import torch
from jaxtyping import Float
from torch import Tensor

from manifold import Manifold

POINTS = 40
RIGHT_CORNER = POINTS // 2

Contours = Float[Tensor, "*batch points 2"]
Corners = Float[Tensor, "*#batch 2 2"]


def corners_of(contours: Contours) -> Corners:
    """The left corner and the right, which fix the mouth's place, size and tilt."""
    return contours[..., :: contours.shape[-2] // 2, :]


def width_of(contours: Contours) -> Float[Tensor, "*batch"]:
    """The distance between the corners."""
    return corners_of(contours).diff(dim=-2).norm(dim=(-2, -1))


def normalise(points: Contours, corners: Corners) -> Contours:
    """Move, turn and scale points so that the corners come to (0, 0) and (1, 0)."""
    left, right = _complex(corners).chunk(2, dim=-1)
    return torch.view_as_real((_complex(points) - left) / (right - left))


def place(shapes: Float[Tensor, "*#batch points 2"], corners: Corners) -> Contours:
    """The inverse of `normalise`: from unit shapes back to the image."""
    left, right = _complex(corners).chunk(2, dim=-1)
    return torch.view_as_real(left + _complex(shapes) * (right - left))


def constrain(lips: Contours, manifold: Manifold) -> Contours:
    """The nearest legal lips: normalise, project onto the manifold, and put back in place.

    `lips` is the outer contour, followed by the inner if the manifold was fitted with it.
    """
    corners = corners_of(lips[..., :POINTS, :])
    shapes = normalise(lips, corners)
    return place(manifold(shapes.flatten(-2)).view_as(shapes), corners)


def resample(contours: Float[Tensor, "*batch given 2"]) -> Float[Tensor, "*batch 40 2"]:
    """40 points, evenly spaced along each lip, from any contour whose middle point is a corner."""
    closed = torch.cat([contours, contours[..., :1, :]], dim=-2)
    half = contours.shape[-2] // 2
    lips = torch.stack([closed[..., : half + 1, :], closed[..., half:, :]], dim=-3)
    edges = lips.diff(dim=-2)
    lengths = edges.norm(dim=-1).clamp(min=1e-9)
    ends = lengths.cumsum(-1)
    wanted = ends[..., -1:] * torch.arange(RIGHT_CORNER, device=ends.device) / RIGHT_CORNER
    covered = (wanted[..., None] - (ends - lengths)[..., None, :]) / lengths[..., None, :]
    return (lips[..., :1, :] + covered.clamp(0, 1) @ edges).flatten(-3, -2)


def mirror(shapes: Contours) -> Contours:
    """Unit shapes as a mirror shows them, renumbered. Each run of 40 points is one contour."""
    order = (RIGHT_CORNER - torch.arange(POINTS, device=shapes.device)) % POINTS
    x, y = shapes.unflatten(-2, (-1, POINTS))[..., order, :].flatten(-3, -2).unbind(-1)
    return torch.stack([1 - x, y], dim=-1)


def normals(contours: Contours) -> Contours:
    """Unit vectors perpendicular to the contour, pointing out of it."""
    along = _complex(contours.roll(-1, dims=-2) - contours.roll(1, dims=-2))
    return torch.view_as_real(-1j * along.sgn())


def _complex(points: Tensor) -> Tensor:
    """x + iy, so that a turn with a change of scale is one product."""
    return torch.view_as_complex(points.contiguous())
