"""The visual stream of a sentence (Bregler and Omohundro, section 4.2)."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from lipread.batches import Batch, with_deltas
from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.features.base import Features
from lipread.features.projections import PrincipalComponents
from lipread.regions import Mouths
from lipread.settings import at_least, one_of
from lipread.sound.plp import FRAME_RATE
from lipread.terminal import note
from manifold import Manifold
from tracking import NoMouthError

_SPACE, _SURFACE = 32, 8  # the paper's dimensions: of the subspace, and of the manifold in it
_PATCHES, _POINTS = 32, 8000  # of the manifold, and the most frames that it is learned from


class Lips(Features):
    """Principal components of the mouth's grey levels, raised to 100 frames a second."""

    kind = "pictures"

    def __init__(
        self,
        height: int,
        width: int,
        components: int,
        deltas: bool,
        interpolation: str,
        region: str,
        lip_model: str | None,
    ) -> None:
        super().__init__()
        at_least(2, height=height, width=width)
        at_least(1, components=components)
        one_of(("linear", "manifold"), interpolation=interpolation)
        self.size, self.components, self.deltas = (height, width), components, deltas
        self.mouths = Mouths(region, lip_model)
        self.principal = PrincipalComponents(max(components, _SPACE))
        self.manifold = None
        if interpolation == "manifold":
            self.manifold = Manifold(_SURFACE, _PATCHES, curved=False, refine=False)

    @property
    def recipe(self) -> dict[str, Any]:
        return {"name": "lips", "version": 1, "size": self.size, "mouths": self.mouths.recipe}

    def measure(self, clip: Clip) -> Batch:
        try:
            images, _, times = self.mouths.regions(clip, *self.size)
        except InputError as error:
            if not (clip.label and isinstance(error.__context__, NoMouthError)):
                raise
            # One spoilt take must not stop a corpus. A clip with no label, to be read, is refused.
            note(f"{clip.path}: no mouth was found, so its lips are taken to be still")
            images, times = torch.zeros(1, *self.size), torch.zeros(1)
        return Batch.of_views([(_departures(images.flatten(1)), times)])

    def fit(self, batches: Iterable[Batch], words: list[str]) -> None:
        self.principal.fit(batch.x[batch.mask] for batch in batches)
        if self.manifold is not None:
            points = torch.cat([self.principal(batch.x[batch.mask]) for batch in batches])
            self.manifold.fit(points[torch.randperm(len(points))[:_POINTS]])

    def forward(self, batch: Batch) -> Batch:
        even = replace(batch, x=batch.x[..., :0]).resampled(FRAME_RATE)
        return replace(even, x=self.at(batch, even.times))

    def at(self, batch: Batch, times: Tensor) -> Tensor:
        """The features at `(batch, frames)` times, 100 a second."""
        x = self.interpolated(replace(batch, x=self.principal(batch.x)), times)
        x = x[..., : self.components]
        return with_deltas(x) if self.deltas else x

    def interpolated(self, codes: Batch, times: Tensor) -> Tensor:
        if self.manifold is None:
            return codes.at(times)
        clips = zip(codes.x, codes.times, codes.lengths, times, strict=True)
        return torch.stack(
            [self.manifold.resample(x[:n], old[:n], new, strict=False) for x, old, n, new in clips]
        )


def _departures(pixels: Tensor) -> Tensor:
    """Each frame less the clip's median, in units of its contrast. A blank frame gives zeros."""
    contrasts = pixels.std(1, keepdim=True)
    typical = contrasts.median()
    pixels = (pixels - pixels.mean(1, keepdim=True)) / (typical + 1 / 255)
    return (pixels - pixels.median(0).values) * (contrasts > typical / 3)
