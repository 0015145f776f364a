"""The affine warp behind every augmentation of pictures."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import grid_sample


def pixel_grid(rows: int, columns: int) -> Float[Tensor, "rows columns 2"]:
    """The x and y of each pixel's centre, where the picture runs from -1 to 1."""
    across, down = ((2 * torch.arange(side) + 1) / side - 1 for side in (columns, rows))
    return torch.stack(torch.meshgrid(across, down, indexing="xy"), dim=-1)


def warped(
    images: Float[Tensor, "batch channels height width"],
    maps: Float[Tensor, "batch 2 3"],
    grid: Float[Tensor, "*#batch rows columns 2"] | None = None,
    bounds: tuple[Tensor, Tensor] | None = None,
) -> Tensor:
    """Sample each image where its own affine map takes the points of `grid`, its pixels by default.

    The border is repeated outward, from `bounds` if given: the least x and y, and the greatest.
    torchvision's `affine` has one map for a whole batch, and no such border.
    """
    grid = pixel_grid(*images.shape[2:]).to(maps) if grid is None else grid
    points = grid.flatten(-3, -2) @ maps[..., :2].mT + maps[:, None, :, 2]
    points = points.clamp(*bounds) if bounds else points
    points = points.unflatten(1, grid.shape[-3:-1])
    return grid_sample(images, points, padding_mode="border", align_corners=False)
