"""The default features of a mouth."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from lipread.batches import Batch
from lipread.corpora import Clip
from lipread.features.base import Features
from lipread.features.descriptors import oriented_gradients, pixels
from lipread.features.projections import Discriminant
from lipread.regions import Mouths
from lipread.settings import at_least

_HEIGHT, _WIDTH = 24, 32
_RATE = 27  # frames a second, about: faster clips are thinned
# The most that a copy is scaled and shifted, as shares of half the picture, and cut at each end.
_SCALE, _SHIFT, _TRIM = 0.1, (0.08, 0.16), 0.1


class Appearance(Features):
    """Gradients and pixels, less their mean over the clip, so that motion is left and looks go."""

    kind = "pictures"

    def __init__(
        self,
        copies: int,
        components: int,
        dimensions: int,
        region: str = "auto",
        lip_model: str | None = None,
    ) -> None:
        super().__init__()
        at_least(0, copies=copies)
        at_least(1, components=components, dimensions=dimensions)
        self.copies, self.projection = copies, Discriminant(components, dimensions)
        self.mouths = Mouths(region, lip_model)

    @property
    def recipe(self) -> dict[str, Any]:
        return {
            "name": "appearance",
            "version": 1,
            "copies": self.copies,
            "mouths": self.mouths.recipe,
        }

    def measure(self, clip: Clip) -> Batch:
        regions = self.mouths.regions(clip, _HEIGHT, _WIDTH)
        interval = float(regions.times.diff().median()) if len(regions.times) > 1 else 1
        images, aspects, times = (t[:: max(1, round(1 / (_RATE * interval)))] for t in regions)

        chance = torch.Generator().manual_seed(int(clip.digest[:15], 16))
        changes = 2 * torch.rand(1 + self.copies, 6, generator=chance) - 1
        changes[0] = 0
        images = _moved((images - images.mean()) / (images.std() + 1e-5), changes[:, :4])
        parts = pixels(images), oriented_gradients(images)
        views = []
        for view, (start, end) in enumerate((changes[:, 4:].abs() * _TRIM * len(times)).round()):
            kept = slice(int(start), len(times) - int(end))
            columns = [_motion(part[view, kept]) for part in parts]
            columns.append(2 * (aspects[kept] - aspects[kept].mean())[:, None])
            views.append((torch.cat(columns, 1), times[kept]))
        return Batch.of_views(views)

    def fit(self, batches: Iterable[Batch], words: list[str]) -> None:
        self.projection.fit(batches, words)

    def forward(self, batch: Batch) -> Batch:
        return self.projection(batch)


def _moved(images: Tensor, changes: Tensor) -> Tensor:
    """`(views, frames, height, width)`: each row of `changes` scales and shifts all the frames."""
    scales, shifts = 1 + _SCALE * changes[:, :2], changes[:, 2:] * torch.tensor(_SHIFT)
    maps = torch.cat([scales.diag_embed(), shifts[..., None]], -1)
    images = images.expand(len(maps), -1, -1, -1)
    grid = affine_grid(maps, list(images.shape), align_corners=False)
    return grid_sample(images, grid, padding_mode="border", align_corners=False)


def _motion(frames: Tensor) -> Tensor:
    """Each frame's departure from the clip's mean, scaled to a mean square length of one."""
    departures = frames - frames.mean(0)
    return departures / (departures.square().sum(1).mean().sqrt() + 1e-3)
