"""The first paper's features: the shape of the lips, and the grey levels across their contours."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from lipread.common.settings import at_least
from lipread.corpora import Clip
from lipread.features.base import Features
from lipread.features.batches import ClipBatch
from lipread.features.projections import PrincipalComponents, with_left_deltas
from lipread.lips.mouths import Mouths
from lipread.segments import FileSource, Segment
from seqbatch.ranks import Group
from tracking import features

_SHAPE = 160  # numbers in both contours
# Lengths are in tenths of the mouth's width, which suits the paper's fixed dispersion of one.
_TENTHS = 10
_INTERVAL = 1 / 30  # seconds between the paper's frames


class Contours(Features):
    """`shape` components and the scale, then `intensity` components, and the deltas of all."""

    shares_fit = own_generator = True

    def __init__(self, shape: int, intensity: int, relative: bool, lip_model: str | None) -> None:
        super().__init__()
        at_least(1, shape=shape)
        at_least(0, intensity=intensity)
        self.shape, self.intensity = PrincipalComponents(shape), PrincipalComponents(intensity)
        self.relative, self.mouths = relative, Mouths("contour", lip_model)
        self.source = FileSource("pictures", self._load, mouths=self.mouths.recipe)
        self.recipe = {}

    def measure(self, segment: Segment) -> ClipBatch:
        return ClipBatch.of_views([(segment.x, segment.times)])

    def _load(self, clip: Clip) -> Segment:
        track = self.mouths.track(clip)
        shapes = features.unit_shapes(track)
        placed = zip(clip.read_frames(), features.corners(track), shapes, strict=True)
        profiles = [features.grey_profiles(frame.image, *lips) for frame, *lips in placed]
        parts = shapes, features.scales(track), np.array(profiles, np.float32) / 255
        x = np.concatenate([part.reshape(len(shapes), -1) for part in parts], axis=1)
        return Segment.of(torch.from_numpy(x), torch.from_numpy(track.times).float())

    def fit(self, batches: Iterable[ClipBatch], words: list[str], group: Group = None) -> None:
        self.shape.fit((self._parts(batch)[0][batch.mask] for batch in batches), group)
        self.intensity.fit((self._parts(batch)[2][batch.mask] for batch in batches), group)

    def forward(self, batch: ClipBatch) -> ClipBatch:
        shapes, scales, profiles = self._parts(batch)
        x = torch.cat([_TENTHS * self.shape(shapes), scales, self.intensity(profiles)], dim=-1)
        values, deltas = with_left_deltas(x).chunk(2, dim=-1)
        # As if frames were always _INTERVAL apart, so that deltas mean the same at any rate.
        gaps = batch.times.diff(dim=1, prepend=batch.times[:, :1]).clamp(min=1e-3)
        return replace(batch, x=torch.cat([values, deltas * (_INTERVAL / gaps[..., None])], dim=-1))

    def _parts(self, batch: ClipBatch) -> tuple[Tensor, ...]:
        shapes, scales, profiles = batch.x.tensor_split([_SHAPE, _SHAPE + 1], dim=-1)
        if not self.relative:
            return shapes, scales, profiles

        def mean(x: Tensor) -> Tensor:
            return (x * batch.mask[..., None]).sum(1, keepdim=True) / batch.lengths[:, None, None]

        brightness = mean(profiles).mean(-1, keepdim=True) + 1e-3
        growth = _TENTHS * (scales / mean(scales) - 1)
        return shapes - mean(shapes), growth, (profiles - mean(profiles)) / brightness
