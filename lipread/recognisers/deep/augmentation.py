"""Altered views of one side of a mouth, made on the device for a whole batch.

torchvision's transforms draw one change for a batch, on the CPU, so a CUDA graph would repeat it.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate as resized

from lipread.recognisers.deep.encoder import standardised
from seqbatch import interpolate
from tracking.warping import pixel_grid, warped

_SIDE = 0.62  # the share of the width that a view holds: mouths are nearly symmetric
_KNOTS = 4, 3  # of the smooth fields that bend and shade a view
_PARTS = 1, 4, 5, 1, 3 * math.prod(_KNOTS)  # a view's side, timing, pose, gamma and fields
_GENTLE = 0.4  # how much a view for scoring is altered, against one for training


class Augmentation(nn.Module):
    """From `(clips, any frames, any height, any width)` bytes to standardised views."""

    def __init__(self, frames: int, height: int, views: int) -> None:
        super().__init__()
        grid = pixel_grid(height, round(height * 5 / 6))
        grid[..., 0] = (grid[..., 0] + 1) * _SIDE - 1
        self.grid = nn.Buffer(grid, persistent=False)
        self.steps = nn.Buffer(torch.linspace(0, 1, frames), persistent=False)
        # The views for scoring are the two sides as they are, then each in turn a little altered.
        changes = torch.empty(views, sum(_PARTS)).uniform_(-_GENTLE, _GENTLE)
        changes[:2] = 0
        changes[:, 0] = torch.arange(views) % 2 - 0.5
        self.fixed = nn.Buffer(changes)

    def drawn(self, pictures: Tensor, generator: torch.Generator) -> Tensor:
        """A new view of each clip, to train on."""
        changes = self.fixed.new_empty(len(pictures), sum(_PARTS))
        return self(pictures, changes.uniform_(-1, 1, generator=generator))

    def forward(self, pictures: Tensor, changes: Tensor) -> Tensor:
        """`changes` has numbers from −1 to 1: a row for each clip, or one for all."""
        side, timing, pose, gamma, knots = changes.expand(len(pictures), -1).split(_PARTS, 1)
        knots = knots.unflatten(1, (3, *_KNOTS))
        fields = resized(knots, self.grid.shape[:2], mode="bilinear", align_corners=True)
        grid = self.grid + 0.08 * fields[:, :2].movedim(1, -1)
        x = warped(self._retimed(pictures, timing), _maps(side[:, 0], pose), grid)
        x = ((x / 255 + 0.01).log() * (1 + 0.4 * gamma[..., None, None])).exp()
        x = x * (1 + 0.25 * fields[:, 2:])
        return standardised(x - x.mean((1, 2, 3), keepdim=True))

    def _retimed(self, pictures: Tensor, timing: Tensor) -> Tensor:
        """With both ends moved, and the time between them bent."""
        t = self.steps
        waves = 0.12 * (1 - t), 0.12 * t, 0.08 * (math.pi * t).sin(), 0.04 * (math.tau * t).sin()
        times = torch.linspace(0, 1, pictures.shape[1], device=t.device).expand(len(timing), -1)
        return interpolate(pictures.to(t), times, t + timing @ torch.stack(waves))


def _maps(side: Tensor, pose: Tensor) -> Tensor:
    """Affine maps `(clips, 2, 3)` that mirror, zoom, stretch, turn and shift."""
    zoom, stretch, turn, across, down = pose.T
    mirror, scale = 2.0 * (side > 0) - 1, (0.15 * zoom).exp()
    x = mirror * scale * (1 + 0.1 * stretch), mirror * 0.09 * turn, 0.1 * across
    y = -0.16 * turn, scale * (1 - 0.1 * stretch), 0.16 * down
    return torch.stack([*x, *y], 1).unflatten(1, (2, 3))
