"""What a mouth looks like, in numbers that change little with who it belongs to.

Each takes standardised grey `(views, frames, height, width)` and gives `(views, frames, numbers)`,
which are the same for a mouth and its mirror image.
"""

import math
from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

_QUANTILES = (0.01, 0.03, 0.07, 0.15, 0.3, 0.6, 0.9, 0.98)  # most are dark: the mouth's opening
_LEVEL_CELLS, _EDGE_CELLS, _FLOW_CELLS = (6, 6), (8, 6), (8, 8)
_GRAIN, _SHADING = 0.03, 0.17  # as shares of a picture's height


def levels(images: Tensor) -> Tensor:
    """How much of each cell is brighter than each of the clip's own quantiles of grey."""
    sample = torch.cat([images[..., ::4, ::3], images.flip(-1)[..., ::4, ::3]], 1).flatten(1)
    sharp = 5 * images
    cuts = 5 * _quantiles(sample)[..., None, None, None]
    shares = [_pooled((sharp - cut).sigmoid_(), _LEVEL_CELLS) for cut in cuts]
    cells = torch.stack(shares, -3)
    # The arcsine gives shares near 0 and 1 as much say as those near a half.
    return (_left_half(cells + cells.flip(-1)) / 2).clamp(0, 1).sqrt().asin().flatten(-3)


def flow(images: Tensor) -> Tensor:
    """How far each cell has moved outwards and downwards since the first frame (Lucas-Kanade)."""
    if images.shape[1] < 2:
        return images.new_zeros(len(images), 1, math.prod(_FLOW_CELLS))
    texture = _blurred(images, _GRAIN) - _blurred(images, _SHADING)
    x, y, t = *_gradients((texture[:, 1:] + texture[:, :-1]) / 2), texture.diff(dim=1)
    pairs = (x, x), (x, y), (y, y), (x, t), (y, t)
    xx, xy, yy, xt, yt = (_pooled(a * b, _FLOW_CELLS) for a, b in pairs)
    floor = 0.05 * (xx + yy).mean((1, 2, 3), keepdim=True) + 1e-6  # a blank cell stands still
    xx, yy = xx + floor, yy + floor
    determinant = (xx * yy - xy**2).unsqueeze(-3)
    moves = torch.stack([yy * xt - xy * yt, xx * yt - xy * xt], -3) / determinant
    mirrored = moves.flip(-1) * moves.new_tensor([-1, 1])[:, None, None]
    return pad(_left_half(moves + mirrored).flatten(-3), (0, 0, 1, 0)).cumsum(1)


def ridges(images: Tensor) -> Tensor:
    """How much of dark and of bright lines, level and upright, lies near each cell."""
    padded = pad(_blurred(images, _GRAIN), (1, 1, 1, 1), mode="replicate")
    bends = padded[..., 1:-1].diff(2, -2), padded[..., 1:-1, :].diff(2, -1)
    cells = torch.stack([_pooled(side, _EDGE_CELLS) for side in _sides(bends)], -3)
    cells = _left_half(cells + cells.flip(-1))
    return (cells / (cells.mean((1, 2, 3, 4), keepdim=True) + 1e-4)).sqrt().flatten(-3)


def oriented_gradients(images: Tensor) -> Tensor:
    """How much edge of each of eight directions lies near each cell."""
    across, down = _gradients(images)
    root = across.square().addcmul_(down, down).sqrt_().add_(1e-3).rsqrt_()
    across, down = across.mul_(root), down.mul_(root)
    # From straight down, so that direction −k is the mirror of k. Diagonals are √2 too long.
    alongs = down, down + across, across, across - down
    cells = torch.stack([_pooled(side.square_(), _EDGE_CELLS) for side in _sides(alongs)], -3)
    cells = cells.unflatten(-3, (4, 2)).transpose(-4, -3).flatten(-4, -3)
    cells[..., 1::2, :, :] /= 2
    cells = _left_half(cells + cells.flip(-1, -3).roll(1, -3))
    # Partly even out the contrast between cells.
    strength = cells.sum(-3, keepdim=True)
    typical = strength.mean((-4, -2, -1), keepdim=True)
    return (cells / (strength + typical / 2 + 1e-9)).sqrt().flatten(-3)


def _sides(signed: Iterable[Tensor]) -> Iterator[Tensor]:
    """The size of each one's positive part, then of its negative part. It is used up."""
    for x in signed:
        yield x.relu()
        yield x.neg_().relu_()


def _quantiles(rows: Tensor) -> Tensor:
    """`(quantiles, rows)`. On a CPU, NumPy sorts ten times as fast as torch."""
    ranked = torch.from_numpy(np.sort(rows.numpy())) if rows.is_cpu else rows.sort().values
    places = rows.new_tensor(_QUANTILES) * (rows.shape[1] - 1)
    return ranked.T[places.long()].lerp(ranked.T[places.ceil().long()], places.frac()[:, None])


def _gradients(images: Tensor) -> tuple[Tensor, Tensor]:
    padded = pad(images, (1, 1, 1, 1), mode="replicate")
    rows, columns = padded[..., 1:-1, :], padded[..., 1:-1]
    return rows[..., 2:] - rows[..., :-2], columns[..., 2:, :] - columns[..., :-2, :]


def _blurred(images: Tensor, share: float) -> Tensor:
    *_, rows, columns = images.shape
    return _pooled(images, (rows, columns), share * rows)


def _pooled(images: Tensor, cells: tuple[int, int], width: float = 0.6) -> Tensor:
    """Gaussian averages about the centres of a grid, `width` cells wide."""
    rows, columns = (
        _weights(size, count, width, images.device)
        for size, count in zip(images.shape[-2:], cells, strict=True)
    )
    if cells == images.shape[-2:]:
        return rows.T.expand(*images.shape[:-2], -1, -1) @ (images @ columns)
    # BLAS is four times as fast with the few cells down the rows of a product as along them.
    across = columns.T @ images.reshape(-1, len(columns)).T
    pooled = rows.T @ across.view(-1, len(rows)).T
    return pooled.view(*cells, *images.shape[:2]).permute(2, 3, 0, 1)


@cache
def _weights(size: int, count: int, width: float, device: torch.device) -> Tensor:
    places = (torch.arange(size) + 0.5) * count / size
    distances = places[:, None] - (torch.arange(count) + 0.5)
    # The clamp keeps far weights from being subnormal numbers, which are slow.
    return (distances / width).square().clamp(max=40).div(-2).softmax(0).to(device)


def _left_half(cells: Tensor) -> Tensor:
    return cells[..., : cells.shape[-1] // 2]
