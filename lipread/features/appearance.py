"""The default features of a mouth."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lipread.common.settings import at_least
from lipread.corpora import Clip
from lipread.features.base import Features, Utterance
from lipread.features.batches import ClipBatch
from lipread.features.descriptors import flow, levels, oriented_gradients, ridges
from lipread.features.pauses import moving_parts
from lipread.features.projections import Discriminant
from lipread.lips.mouths import Mouths, Regions, warped
from seqbatch.ranks import Group

_HEIGHT, _WIDTH = 36, 48
_RATE = 27  # frames a second, about: faster clips are thinned, and slower ones filled in
_PICTURES_AT_ONCE = 512  # of a clip's copies, so that a long clip takes little memory
_PARTS = {
    "levels": (levels, 1.3),
    "gradients": (oriented_gradients, 1.0),
    "ridges": (ridges, 0.7),
    "flow": (flow, 1.2),
}
# The most that a copy is scaled, shifted and turned, as shares of half the picture; how far its
# gamma is from 1; and the share of it that is cut at each end.
_SCALE, _SHIFT, _TURN, _GAMMA, _TRIM = 0.1, (0.08, 0.16), 0.08, 0.3, 0.1


class Appearance(Features):
    """Descriptors less their mean over the clip, so that motion is left and looks go.

    One speaker's looks and pace do tell words apart, so `looks` and `pace` can weigh them in.
    """

    kind = "pictures"
    shares_fit = True

    def __init__(
        self,
        copies: int,
        components: int,
        dimensions: int,
        ridge: float,
        parts: Sequence[str] = tuple(_PARTS),
        region: str = "auto",
        lip_model: str | None = None,
        looks: float = 0.0,
        pace: float = 0.0,
    ) -> None:
        super().__init__()
        at_least(0, copies=copies, ridge=ridge, looks=looks, pace=pace)
        self.looks, self.pace = looks, pace
        at_least(1, components=components, dimensions=dimensions)
        self.copies, self.projection = copies, Discriminant(components, dimensions, ridge=ridge)
        self.parts = [name for name in _PARTS if name in parts]
        if not 0 < len(self.parts) == len(parts):
            raise ValueError(f"parts must be a list from {', '.join(_PARTS)}, not {parts}")
        self.mouths = Mouths(region, lip_model)

    @property
    def recipe(self) -> dict[str, Any]:
        return {
            "name": "appearance",
            "version": 8,
            "parts": self.parts,
            "copies": self.copies,
            "kept": [self.looks, self.pace],
            "mouths": self.mouths.recipe,
        }

    def measure(self, clip: Clip) -> ClipBatch:
        """Without the stillness before the first word and after the last."""
        regions = _filled(self.mouths.regions(clip, _HEIGHT, _WIDTH))
        words = moving_parts(regions.images, regions.times, longest=math.inf)
        return self._described(regions.cut(*words) if words else regions, clip)

    def utterances(self, clip: Clip, longest: float) -> list[Utterance]:
        regions = _filled(self.mouths.regions(clip, _HEIGHT, _WIDTH))
        words = map(regions.cut, moving_parts(regions.images, regions.times, longest))
        return [
            Utterance(float(word.times[0]), float(word.times[-1]), self._described(word, clip))
            for word in words
        ]

    def _described(self, regions: Regions, clip: Clip) -> ClipBatch:
        frames = _thinned(regions.times.tolist())
        images, aspects, times = (part[frames] for part in regions)

        chance = torch.Generator().manual_seed(int(clip.digest[:15], 16))
        changes = 2 * torch.rand(1 + self.copies, 8, generator=chance) - 1
        changes[0] = 0
        groups = changes[:, :6].split(max(1, _PICTURES_AT_ONCE // len(times)))
        described = [
            [_PARTS[name][0](copies) for name in self.parts]
            for copies in (_altered(images, group) for group in groups)
        ]
        parts = dict(zip(self.parts, map(torch.cat, zip(*described, strict=True)), strict=True))
        views = []
        for view, (start, end) in enumerate((changes[:, 6:].abs() * _TRIM * len(times)).round()):
            kept = slice(int(start), len(times) - int(end))
            columns = [self._column(name, part[view, kept]) for name, part in parts.items()]
            columns.append(2 * (aspects[kept] - aspects[kept].mean())[:, None])
            if self.pace:
                seconds = times[kept][-1] - times[kept][0] + 1 / _RATE
                columns.append(self.pace * seconds.log().expand_as(columns[-1]))
            views.append((torch.cat(columns, 1), times[kept]))
        return ClipBatch.of_views(views)

    def _column(self, name: str, frames: Tensor) -> Tensor:
        looks = 0 if name == "flow" else self.looks  # flow says nothing of a still picture
        return _PARTS[name][1] * (_motion(frames) + looks * normalize(frames.mean(0), dim=0))

    def fit(self, batches: Iterable[ClipBatch], words: list[str], group: Group = None) -> None:
        self.projection.fit(batches, words, group)

    def forward(self, batch: ClipBatch) -> ClipBatch:
        return self.projection(batch)


def _filled(regions: Regions) -> Regions:
    """With frames blended into each gap, so that a clip's mean and movement do not depend on it."""
    gaps = (regions.times.diff() * _RATE).round().clamp(min=1).long().tolist()
    places = [frame + step / gap for frame, gap in enumerate(gaps) for step in range(gap)]
    shares = torch.tensor([*places, len(gaps)], dtype=torch.float64)
    before, after, shares = shares.long(), shares.ceil().long(), shares.frac().float()
    return Regions(
        *(
            part[before].lerp(part[after], shares.view(-1, *[1] * (part.ndim - 1)))
            for part in regions
        )
    )


def _thinned(times: list[float]) -> list[int]:
    """The frames to keep. It goes by time, for one clip may have both fast and slow stretches."""
    kept = [0]
    for frame in range(1, len(times)):
        half_a_frame = (times[frame] - times[frame - 1]) / 2
        if times[frame] + half_a_frame >= times[kept[-1]] + 1 / _RATE:
            kept.append(frame)
    return kept


def _altered(images: Tensor, changes: Tensor) -> Tensor:
    """Standardised `(views, frames, height, width)`. A row of `changes` alters all frames alike."""
    scales, shifts, turns, gammas = changes.split([2, 2, 1, 1], 1)
    linear = (1 + _SCALE * scales).diag_embed() + _TURN * turns[..., None] * torch.tensor(
        [[0, 1], [-1, 0]]
    )
    maps = torch.cat([linear, (shifts * torch.tensor(_SHIFT))[..., None]], -1)
    images = ((images + 1e-3).log() * (1 + _GAMMA * gammas[..., None, None])).exp()
    images = warped(images, maps)
    images = images - images.mean((1, 2, 3), keepdim=True)
    return images / (images.square().mean((1, 2, 3), keepdim=True).sqrt() + 1e-4)


def _motion(frames: Tensor) -> Tensor:
    """Each frame's departure from the clip's mean, scaled to a mean square length of one."""
    departures = frames - frames.mean(0)
    # Numbers that vary a lot are partly quietened: by how much they vary depends on the speaker.
    variances = departures.square().mean(0)
    departures = departures / (variances + variances.mean() + 1e-8).sqrt()
    return departures / (departures.square().sum(1).mean().sqrt() + 0.1)
