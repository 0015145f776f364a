"""Random views of training patches: off target, reshaped, badly lit, blurred and noisy."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Generator, Tensor
from torch.nn.functional import grid_sample, interpolate, pad
from torchvision.transforms.v2.functional import horizontal_flip

from tracking.contours import POINTS, mirror, resample
from tracking.faces import SIZES, STRIDE, WINDOW
from tracking.learning.examples import LIP_PATCH
from tracking.learning.patches import FACE_PATCH
from tracking.network import VIEW
from tracking.warping import pixel_grid, warped

_FAR_SHARE = 0.3  # of views of lips, as far off as a first guess; the rest follow the last frame


class Camera(ABC):
    """Takes square pictures. It draws all its randomness from one generator, on the CPU.

    Coordinates here are grid_sample's: from -1 to 1 across a picture or a patch.
    """

    def __init__(self, side: int, generator: Generator) -> None:
        self.side, self.generator, self.grid = side, generator, pixel_grid(side, side)

    @abstractmethod
    def __call__(self, patches: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        """Pictures of grey patches, and the patches' points as they appear in them."""

    def expose(self, pictures: Tensor) -> Tensor:
        """Uneven light, then a camera's tone curve, focus and grain."""
        each = (len(pictures), 1, 1, 1)
        light = self.field(len(pictures), 1, rows=4, columns=4) * self.uniform(0, 0.5, *each) ** 2
        gamma = (0.3 * self.normal(*each)).exp()
        pictures = (gamma * (pictures + 4).log() + light).exp()
        pictures *= self.uniform(40, 280, *each) / pictures.amax(dim=(2, 3), keepdim=True)
        blurred = _blurred(pictures)
        pictures = pictures.lerp(blurred, self.uniform(-1.2, 0.8, *each))  # below 0 sharpens
        pictures[::9] = blurred[::9]
        grain = self.normal(*pictures.shape) * self.uniform(0, 1.8, *each) ** 2
        return (pictures + grain).clamp(0, 255)

    def field(self, count: int, channels: int, rows: int, columns: int) -> Tensor:
        """Smooth noise over the picture, from `rows` by `columns` random values."""
        down, across = (
            interpolate(torch.eye(n)[None, None], (self.side, n), mode="bicubic")[0, 0]
            for n in (rows, columns)
        )
        return down @ self.normal(count, channels, rows, columns) @ across.T

    def skewed(self, scale: Tensor, turn: Tensor, spread: float) -> Tensor:
        """Matrices that scale and turn, and that squash and shear by about `spread`."""
        squash, shear = (spread * self.normal(len(turn))).exp(), spread / 2 * self.normal(len(turn))
        cos, sin = turn.cos(), turn.sin()
        matrix = scale * torch.stack([cos, sin * squash, shear - sin, cos * squash])
        return matrix.T.reshape(-1, 2, 2)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator)

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(shape).uniform_(low, high, generator=self.generator)


class LipCamera(Camera):
    """From `LIP_PATCH` to the lip network's `VIEW`. Lips are in unit coordinates."""

    def __init__(self, generator: Generator) -> None:
        super().__init__(VIEW.rows, generator)

    def __call__(self, patches: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        count, centre, half = len(patches), torch.tensor([0.5, VIEW.drop]), VIEW.span / 2
        far = self.uniform(0, 1, count) < _FAR_SHARE
        miss = torch.where(far, 3.0, 1.0) * self.normal(4, count).clamp(-2.2, 2.2)
        matrix = self.skewed((0.06 * miss[0]).exp(), 0.05 * miss[1], spread=0.1)
        shift, bend = 0.045 / half * miss[2:].T[:, None], self.bend(count) / half
        maps = torch.cat([matrix, shift], dim=1).mT * VIEW.span / LIP_PATCH.span
        grid = self.grid + bend.permute(0, 2, 3, 1)
        pictures = warped(patches[:, None].float(), maps, grid, self.crop(count))

        seen = unbent = ((points - centre) / half - shift) @ matrix.inverse()
        for _ in range(4):  # solve seen + bend(seen) = unbent
            seen = (
                unbent - grid_sample(bend, seen[:, None], "bilinear", "border", False)[:, :, 0].mT
            )
        lips = resample((centre + half * seen).unflatten(1, (2, POINTS))).flatten(1, 2)

        pictures = self.expose(pictures)[:, 0]
        pictures[::2], lips[::2] = horizontal_flip(pictures[::2]), mirror(lips[::2])
        return pictures, lips

    def bend(self, count: int) -> Tensor:
        """A smooth shift for each pixel, in mouth widths, which makes other features."""
        return self.field(count, 2, rows=7, columns=5) * self.uniform(0, 0.035, count, 1, 1, 1)

    def crop(self, count: int) -> tuple[Tensor, Tensor]:
        """End some frames close to the lips, as clips of the mouth alone do."""
        whole = 9 * (self.uniform(0, 1, count, 1, 1) < 0.75)
        low, high = self.uniform(0, 0.4, 2, count, 1, 2) + whole + torch.tensor([0.5, 0.36])
        return -low * 2 / LIP_PATCH.span, high * 2 / LIP_PATCH.span


class FaceCamera(Camera):
    """From `FACE_PATCH` to three by three windows. Faces are in pixels from the middle."""

    def __init__(self, generator: Generator) -> None:
        super().__init__(WINDOW.rows + 2 * STRIDE, generator)

    def __call__(self, patches: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        count, half = len(patches), self.side / 2
        size = self.uniform(math.log(SIZES[0]), math.log(SIZES[1]), count).exp()
        upright = self.uniform(0, 1, count) < 0.55
        turn = torch.where(
            upright, 0.25 * self.normal(count), self.uniform(-math.pi, math.pi, count)
        )
        matrix = self.skewed(self.side / size / FACE_PATCH.span, turn, spread=0.08)
        shift = self.uniform(-1.5 * STRIDE, 1.5 * STRIDE, count, 1, 2) / half @ matrix
        maps = torch.cat([matrix, shift], dim=1).mT
        pictures = warped(patches[:, None].float(), maps, self.grid, self.crop(count))
        pictures = self.expose(pictures)[:, 0]

        in_patch = (points - torch.tensor([0.5, 0])) * 2 / FACE_PATCH.span
        faces = half * (in_patch - shift) @ matrix.inverse()
        pictures[::2] = horizontal_flip(pictures[::2])
        faces[::2] = faces[::2, [1, 0, 2]] * torch.tensor([-1, 1])
        return pictures, faces

    def crop(self, count: int) -> tuple[Tensor, Tensor]:
        """End some frames close to the face, or even below its eyes."""
        whole = 9 * (self.uniform(0, 1, 2, count, 1, 2) < 0.88)
        low, high = self.uniform(0, 1, 2, count, 1, 2) + whole + torch.tensor([0.6, 0.1])
        return -low * 2 / FACE_PATCH.span, (high + torch.tensor([0, 0.7])) * 2 / FACE_PATCH.span


def _blurred(pictures: Tensor) -> Tensor:
    """The mean of three by three pixels. A convolution of one channel takes ten times as long."""
    padded = pad(pictures, (1, 1, 1, 1), "replicate")
    rows = padded[..., :-2, :] + padded[..., 1:-1, :] + padded[..., 2:, :]
    return (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9
