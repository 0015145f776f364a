"""The visual stream of a sentence (Bregler and Omohundro, section 4.2)."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from lipread.common.settings import at_least, one_of
from lipread.common.terminal import note
from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.features.base import Features
from lipread.features.batches import ClipBatch, with_deltas
from lipread.features.projections import PrincipalComponents
from lipread.lips.mouths import Mouths, warped
from lipread.sound.plp import FRAME_RATE
from manifold import Manifold
from seqbatch.ranks import Group
from tracking import NoMouthError

_SPACE, _SURFACE = 32, 8  # the paper's dimensions: of the subspace, and of the manifold in it
_PATCHES, _POINTS = 32, 8000  # of the manifold, and the most frames that it is learned from
# The deviations of a copy's affine map, whose last column is a shift in halves of the picture.
_WARP = (0.04, 0.03, 0.04), (0.05, 0.04, 0.05)


class Lips(Features):
    """Principal components of the mouth's grey levels, raised to 100 frames a second.

    In training it adds `copies` views of each clip, each a little moved, stretched and turned.
    """

    kind = "pictures"

    def __init__(
        self,
        height: int,
        width: int,
        components: int,
        deltas: bool,
        copies: int,
        interpolation: str,
        region: str,
        lip_model: str | None,
    ) -> None:
        super().__init__()
        at_least(2, height=height, width=width)
        at_least(1, components=components)
        at_least(0, copies=copies)
        one_of(("linear", "manifold"), interpolation=interpolation)
        self.size, self.components, self.deltas = (height, width), components, deltas
        self.copies, self.mouths = copies, Mouths(region, lip_model)
        self.principal = PrincipalComponents(max(components, _SPACE))
        self.manifold = None
        if interpolation == "manifold":
            self.manifold = Manifold(_SURFACE, _PATCHES, curved=False, refine=False)

    @property
    def recipe(self) -> dict[str, Any]:
        return {"name": "lips", "version": 2, "size": self.size, "mouths": self.mouths.recipe}

    def measure(self, clip: Clip) -> ClipBatch:
        try:
            images, _, times = self.mouths.regions(clip, *self.size)
        except InputError as error:
            if not (clip.label and isinstance(error.__context__, NoMouthError)):
                raise
            # One spoilt take must not stop a corpus. A clip with no label, to be read, is refused.
            note(f"{clip.path}: no mouth was found, so its lips are taken to be still")
            images, times = torch.zeros(1, *self.size), torch.zeros(1)
        return ClipBatch.of_views([(_departures(images.flatten(1)), times)])

    def fit(self, batches: Iterable[ClipBatch], words: list[str], group: Group = None) -> None:
        self.principal.fit(batch.x[batch.mask] for batch in batches)
        if self.manifold is not None:
            points = torch.cat([self.principal(batch.x[batch.mask]) for batch in batches])
            self.manifold.fit(points[torch.randperm(len(points))[:_POINTS]])

    def forward(self, batch: ClipBatch) -> ClipBatch:
        even = replace(batch, x=batch.x[..., :0]).resampled(FRAME_RATE)
        x = self.views_at(batch, even.times)
        count = x.shape[1]
        return ClipBatch(
            x.flatten(0, 1),
            times=even.times.repeat_interleave(count, 0),
            lengths=even.lengths.repeat_interleave(count),
            views=torch.arange(count, device=x.device).repeat(len(x)),
            labels=[label for label in batch.labels for _ in range(count)],
            speakers=[speaker for speaker in batch.speakers for _ in range(count)],
        )

    def views_at(self, batch: ClipBatch, times: Tensor) -> Tensor:
        """`(batch, views, frames, features)` at `(batch, frames)` times, 100 a second."""
        copies = (self._warped(batch) for _ in range(self.copies * self.training))
        return torch.stack([self._at(view, times) for view in chain([batch], copies)], 1)

    def _at(self, batch: ClipBatch, times: Tensor) -> Tensor:
        x = self.interpolated(replace(batch, x=self.principal(batch.x)), times)
        x = x[..., : self.components]
        return with_deltas(x) if self.deltas else x

    def interpolated(self, codes: ClipBatch, times: Tensor) -> Tensor:
        if self.manifold is None:
            return codes.at(times)
        clips = zip(codes.x, codes.times, codes.lengths, times, strict=True)
        return torch.stack(
            [self.manifold.resample(x[:n], old[:n], new, strict=False) for x, old, n, new in clips]
        )

    def _warped(self, batch: ClipBatch) -> ClipBatch:
        """One random map for all the frames of a clip, as if its mouth had been framed anew."""
        pictures = batch.x.unflatten(-1, self.size)
        maps = torch.eye(2, 3) + torch.tensor(_WARP) * torch.randn(len(pictures), 2, 3)
        return replace(batch, x=warped(pictures, maps.to(pictures)).flatten(-2))


def _departures(pixels: Tensor) -> Tensor:
    """Each frame less the clip's median, in units of its contrast. A blank frame gives zeros."""
    contrasts = pixels.std(1, keepdim=True)
    typical = contrasts.median()
    pixels = (pixels - pixels.mean(1, keepdim=True)) / (typical + 1 / 255)
    return (pixels - pixels.median(0).values) * (contrasts > typical / 3)
