"""How far tracked contours are from a reference."""

import torch
from jaxtyping import Float
from torch import Tensor

from tracking.contours import width_of


def contour_error(
    tracked: Float[Tensor, "*batch points 2"], reference: Float[Tensor, "*batch others 2"]
) -> Float[Tensor, "*batch"]:
    """The mean distance from each contour's points to the other contour, in reference widths.

    Both directions count equally, so half a contour cannot score well.
    """
    distance = _mean_distance(tracked, reference) + _mean_distance(reference, tracked)
    return distance / (2 * width_of(reference))


def height_of(contours: Float[Tensor, "*batch points 2"]) -> Float[Tensor, "*batch"]:
    """The distance from the middle of the upper lip to the middle of the lower."""
    quarter = contours.shape[-2] // 4
    return (contours[..., quarter, :] - contours[..., -quarter, :]).norm(dim=-1)


def _mean_distance(points: Tensor, polygon: Tensor) -> Tensor:
    edges = (polygon.roll(-1, dims=-2) - polygon)[..., None, :, :]
    offsets = points[..., None, :] - polygon[..., None, :, :]
    along = (offsets * edges).sum(-1) / edges.square().sum(-1).clamp(min=1e-12)
    nearest = torch.linalg.vector_norm(offsets - along.clamp(0, 1)[..., None] * edges, dim=-1)
    return nearest.amin(-1).mean(-1)
