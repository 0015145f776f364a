"""Random views of training patches: off target, reshaped, badly lit, blurred and noisy."""

import torch
from torch import Generator, Tensor
from torch.nn.functional import grid_sample, interpolate
from torchvision.transforms.v2.functional import gaussian_blur, horizontal_flip

from tracking.contours import POINTS, mirror, resample
from tracking.learning.examples import PATCH
from tracking.network import VIEW
from tracking.warping import pixel_grid, warped

_ZOOM = VIEW.span / PATCH.span
_FAR_SHARE = 0.3  # of views, as far off as a first guess; the rest are as near as the last frame


class Camera:
    """Draws all its randomness from one generator, on the CPU."""

    def __init__(self, generator: Generator) -> None:
        self.generator = generator
        self.grid = pixel_grid(VIEW.rows, VIEW.columns)

    def __call__(self, patches: Tensor, lips: Tensor) -> tuple[Tensor, Tensor]:
        """Pictures of `VIEW`, from grey patches of `PATCH`, and the lips as they appear in them."""
        count = len(patches)
        # Coordinates here are grid_sample's: from -1 to 1 across the view.
        matrix, shift = self.aim(count)
        bend = self.bend(count)
        maps = torch.cat([matrix, shift], dim=1).mT * _ZOOM
        grid = self.grid + bend.permute(0, 2, 3, 1)
        pictures = warped(patches[:, None].float(), maps, grid, self.crop(count))

        centre, half = torch.tensor([0.5, VIEW.drop]), VIEW.span / 2
        points = unbent = ((lips - centre) / half - shift) @ matrix.inverse()
        for _ in range(4):  # solve point + bend(point) = unbent
            points = (
                unbent - grid_sample(bend, points[:, None], "bilinear", "border", False)[:, :, 0].mT
            )
        lips = resample((centre + half * points).unflatten(1, (2, POINTS))).flatten(1, 2)

        pictures = self.expose(pictures)[:, 0]
        pictures[::2], lips[::2] = horizontal_flip(pictures[::2]), mirror(lips[::2])
        return pictures, lips

    def aim(self, count: int) -> tuple[Tensor, Tensor]:
        """An affine map from the view to the patch, as a matrix and a shift."""
        far = self.uniform(0, 1, count) < _FAR_SHARE
        miss = torch.where(far, 3.2, 1.0) * self.normal(5, count).clamp(-2.2, 2.2)
        scale, turn = (0.065 * miss[0]).exp(), 0.055 * miss[1]
        squash, shear = (0.15 * self.normal(count)).exp(), 0.06 * self.normal(count)
        cos, sin = turn.cos(), turn.sin()
        matrix = scale * torch.stack([cos, sin * squash, shear - sin, cos * squash])
        return matrix.T.reshape(count, 2, 2), 0.06 * miss[2:4].T[:, None]

    def bend(self, count: int) -> Tensor:
        """A shift for each pixel: other features, a head that is turned or tipped, a smile."""
        features = self.field(count, 2, rows=6, columns=4) * self.uniform(0, 0.055, count, 1, 1, 1)
        curve = 0.17 * self.normal(count, 2, 1, 1) * self.uniform(0, 1, count, 1, 1, 1)
        return features + curve.clamp(-0.3, 0.3) * (self.grid[..., 0].square() - 0.4).clamp(max=0.3)

    def crop(self, count: int) -> tuple[Tensor, Tensor]:
        """End some frames close to the lips, as clips of the mouth alone do."""
        whole = 9 * (self.uniform(0, 1, count, 1, 1) < 0.7)
        low, high = self.uniform(0, 0.5, 2, count, 1, 2) + whole + torch.tensor([0.62, 0.45])
        return -_ZOOM * low, _ZOOM * high

    def expose(self, pictures: Tensor) -> Tensor:
        """Uneven light, then a camera's tone curve, focus and grain."""
        each = (len(pictures), 1, 1, 1)
        light = self.field(len(pictures), 1, rows=4, columns=4) * self.uniform(0, 0.5, *each) ** 2
        gamma = (0.3 * self.normal(*each)).exp()
        pictures = (gamma * (pictures + 4).log() + light).exp()
        pictures *= self.uniform(40, 255, *each) / pictures.amax(dim=(2, 3), keepdim=True)
        blurred = gaussian_blur(pictures, [3, 3], [2.0])
        pictures = pictures.lerp(blurred, self.uniform(-1, 1, *each))  # below 0 sharpens
        pictures[::7] = gaussian_blur(blurred[::7], [3, 3], [2.0])
        return pictures + self.normal(*pictures.shape) * self.uniform(0, 1.8, *each) ** 2

    def field(self, count: int, channels: int, rows: int, columns: int) -> Tensor:
        """Smooth noise over the view, from `rows` by `columns` random values."""
        down, across = (
            interpolate(torch.eye(n)[None, None], (VIEW.rows, n), mode="bicubic")[0, 0]
            for n in (rows, columns)
        )
        return down @ self.normal(count, channels, rows, columns) @ across.T

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator)

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(shape).uniform_(low, high, generator=self.generator)
