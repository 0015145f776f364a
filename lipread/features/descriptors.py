"""What a mouth looks like, in numbers that change little with who it belongs to.

Each takes standardised grey `(views, frames, height, width)` and gives `(views, frames, numbers)`,
which are the same for a mouth and its mirror image.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor

_QUANTILES = (0.01, 0.03, 0.07, 0.15, 0.3, 0.6, 0.9, 0.98)  # most are dark: the mouth's opening
_LEVEL_CELLS, _EDGE_CELLS, _FLOW_CELLS = (6, 6), (8, 6), (8, 8)
_GRAIN, _SHADING = 0.03, 0.17  # as shares of a picture's height

Weights = tuple[np.ndarray, np.ndarray]


def levels(images: Tensor) -> Tensor:
    """How much of each cell is brighter than each of the clip's own quantiles of grey."""
    greys = _quantiles(images.float().numpy()).repeat(images.shape[1], 0)
    grid = _grid(images.shape[2:], _LEVEL_CELLS, with_mirror=True)
    shares = _cells("brighter", len(_QUANTILES), images, greys, grid)
    # The arcsine gives shares near 0 and 1 as much say as those near a half.
    return shares.clamp_(0, 1).sqrt_().asin_().flatten(-3)


def flow(images: Tensor) -> Tensor:
    """How far each cell has moved outwards and downwards since the first frame (Lucas-Kanade)."""
    size = images.shape[2:]
    weights = _blur(size, _GRAIN), _blur(size, _SHADING), _grid(size, _FLOW_CELLS)
    xx, xy, yy, xt, yt = _cells("slope_products", 5, images, *weights)[:, 1:].unbind(2)
    floor = 0.05 * (xx + yy).mean((1, 2, 3), keepdim=True) + 1e-6  # a blank cell stands still
    xx, yy = xx + floor, yy + floor
    determinant = xx * yy - xy**2
    across, down = (yy * xt - xy * yt) / determinant, (xx * yt - xy * xt) / determinant
    moves = torch.stack([across - across.flip(-1), down + down.flip(-1)], -3)
    return torch.nn.functional.pad(_left_half(moves).flatten(-3), (0, 0, 1, 0)).cumsum(1)


def ridges(images: Tensor) -> Tensor:
    """How much of dark and of bright lines, level and upright, lies near each cell."""
    size = images.shape[2:]
    grid = _grid(size, _EDGE_CELLS, with_mirror=True)
    cells = 2 * _cells("lines", 4, images, _blur(size, _GRAIN), grid).flatten(-3)
    return cells.div_(cells.mean((1, 2), keepdim=True) + 1e-4).sqrt_()


def oriented_gradients(images: Tensor) -> Tensor:
    """How much edge of each of eight directions lies near each cell."""
    both = _cells("edges", 8, images, _grid(images.shape[2:], _EDGE_CELLS)).flatten(-3)
    own, mirrored = _mirror_places()
    cells = (both.index_select(2, own) + both.index_select(2, mirrored)).unflatten(2, (8, -1))
    # Partly even out the contrast between cells.
    strength = cells.sum(2, keepdim=True)
    typical = strength.mean((1, 3), keepdim=True)
    return cells.div_(strength + typical / 2 + 1e-9).sqrt_().flatten(2)


def _cells(kernel: str, maps: int, images: Tensor, *arguments: np.ndarray | Weights) -> Tensor:
    """`(views, frames, maps, *cells)`, from one of the kernels. The last argument is the grid."""
    from lipread.features import cells  # only now, because Numba loads slowly

    down, across = arguments[-1]
    pictures = images.flatten(0, 1).float().contiguous()
    out = pictures.new_empty(*images.shape[:2], maps, len(down), across.shape[1])
    getattr(cells, kernel)(pictures.numpy(), *arguments, out.flatten(0, 1).numpy())
    return out


def _quantiles(images: np.ndarray) -> np.ndarray:
    """`(views, quantiles)`, of some of the pixels of each view and of its mirror image."""
    sample = np.concatenate([images[..., ::4, ::3], images[..., ::4, ::-3]], 1)
    ranked = np.sort(sample.reshape(len(images), -1))  # several times as fast as `np.quantile`
    places = np.array(_QUANTILES, np.float32) * (ranked.shape[1] - 1)
    below, above = (ranked.take(side(places).astype(int), 1) for side in (np.floor, np.ceil))
    return below + places % 1 * (above - below)


def _blur(size: tuple[int, ...], share: float) -> Weights:
    return _grid(size, size, share * size[0])


@cache
def _grid(
    size: tuple[int, ...], cells: tuple[int, ...], width: float = 0.6, with_mirror: bool = False
) -> Weights:
    """For Gaussian averages about the centres of a grid, `width` cells wide.

    `with_mirror`, only the left half is kept, as the mean of each cell and its mirror image.
    """
    down, across = (_gaussians(*pair, width) for pair in zip(size, cells, strict=True))
    if with_mirror:
        across = _left_half(across + across.flip(-1)) / 2
    return down.T.contiguous().numpy(), across.contiguous().numpy()


def _gaussians(size: int, count: int, width: float) -> Tensor:
    places = (torch.arange(size, dtype=torch.float32) + 0.5) * count / size
    distances = places[:, None] - (torch.arange(count, dtype=torch.float32) + 0.5)
    # The clamp keeps far weights from being subnormal numbers, which are slow.
    return (distances / width).square().clamp(max=40).div(-2).softmax(0)


@cache
def _mirror_places() -> tuple[Tensor, Tensor]:
    """Among the edges' directions and cells, the left half, and the mirror image of each."""
    places = torch.arange(8 * _EDGE_CELLS[0] * _EDGE_CELLS[1]).view(8, *_EDGE_CELLS)
    return _left_half(places).flatten(), _left_half(places.flip(0, 2).roll(1, 0)).flatten()


def _left_half(cells: Tensor) -> Tensor:
    return cells[..., : cells.shape[-1] // 2]
