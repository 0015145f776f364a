"""What a mouth looks like, in numbers that change little with who it belongs to."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

_DIRECTIONS = 8
_GRADIENT_CELLS, _PIXEL_CELLS = (8, 6), (12, 12)


def pixels(images: Tensor) -> Tensor:
    """Blurred grey levels of `(..., height, width)`, with the right half folded onto the left."""
    cells = _pooled(images, _PIXEL_CELLS, blur=0.5)
    return _left_half(cells + cells.flip(-1)).flatten(-2)


def oriented_gradients(images: Tensor) -> Tensor:
    """How much edge of each direction lies near each cell, with the mirror image's added."""
    padded = pad(images, (1, 1, 1, 1), mode="replicate")
    across = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    down = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    root = (across.square() + down.square()).sqrt_().add_(1e-3).rsqrt_()
    across, down = across * root, down * root
    responses = []
    for k in range(_DIRECTIONS):  # from straight down, so that direction −k is the mirror of k
        angle = math.tau * k / _DIRECTIONS
        along = torch.add(down * math.cos(angle), across, alpha=math.sin(angle))
        responses.append(_pooled(along.relu_().square_(), _GRADIENT_CELLS, blur=0.6))
    cells = torch.stack(responses, -3)
    cells = _left_half(cells + cells.flip(-1, -3).roll(1, -3))
    # Partly even out the contrast between cells.
    strength = cells.sum(-3, keepdim=True)
    typical = strength.mean((-4, -2, -1), keepdim=True)
    return (cells / (strength + typical / 2 + 1e-9)).sqrt().flatten(-3)


def _pooled(images: Tensor, cells: tuple[int, int], blur: float) -> Tensor:
    """Gaussian averages about the centres of a grid. `blur` is in cells."""

    def weights(size: int, count: int) -> Tensor:
        places = (torch.arange(size) + 0.5) * count / size
        distances = places[:, None] - (torch.arange(count) + 0.5)
        # The clamp keeps far weights from being subnormal numbers, which are slow.
        return (distances / blur).square().clamp(max=40).div(-2).softmax(0)

    rows, columns = map(weights, images.shape[-2:], cells)
    return ((images @ columns).mT @ rows).mT


def _left_half(cells: Tensor) -> Tensor:
    return cells[..., : cells.shape[-1] // 2]
