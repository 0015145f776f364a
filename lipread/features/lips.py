"""The visual stream of a sentence (Bregler and Omohundro, section 4.2)."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

import torch
from torch import Tensor

from lipread.common.settings import at_least, one_of
from lipread.features.base import Features
from lipread.features.batches import ClipBatch, with_deltas
from lipread.features.projections import PrincipalComponents
from lipread.segments import SENTENCES, MouthSource, Segment
from lipread.sound.plp import FRAME_RATE
from manifold import Manifold
from seqbatch.ranks import Group
from tracking.warping import warped

_SPACE, _SURFACE = 32, 8  # the paper's dimensions: of the subspace, and of the manifold in it
_PATCHES, _POINTS = 32, 8000  # of the manifold, and the most frames that it is learned from
# The deviations of a copy's affine map, whose last column is a shift in halves of the picture.
_WARP = (0.04, 0.03, 0.04), (0.05, 0.04, 0.05)


class Lips(Features):
    """Principal components of the mouth's grey levels, raised to 100 frames a second.

    In training it adds `copies` views of each clip, each a little moved, stretched and turned.
    """

    source: MouthSource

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
        self.copies = copies
        self.source = MouthSource(region, lip_model, self.size, SENTENCES, optional=True)
        self.principal = PrincipalComponents(max(components, _SPACE))
        self.manifold = None
        if interpolation == "manifold":
            self.manifold = Manifold(_SURFACE, _PATCHES, curved=False, refine=False)
        self.recipe = {}

    def measure(self, segment: Segment) -> ClipBatch:
        return ClipBatch.of_views([(_departures(segment.x.flatten(1)), segment.times)])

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
