"""The default features of a mouth."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lipread.common.settings import at_least, one_of
from lipread.features.base import Features
from lipread.features.batches import ClipBatch
from lipread.features.descriptors import flow, levels, oriented_gradients, ridges
from lipread.features.projections import Discriminant
from lipread.segments import MouthSource, Segment
from seqbatch import frame_mask, interpolate
from seqbatch.ranks import Group

_RATE = 27  # frames a second, about: faster clips are thinned, and slower ones filled in
_PICTURES_AT_ONCE = 400  # few enough for the cache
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
    The copies are drawn from the "pictures" themselves, or as in format 1 from their "file".
    """

    thresholds = 0.425, 0.2125
    shares_fit = own_generator = True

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
        unit_length: bool = False,
        template_weight: float = 0.0,
        seed_from: str = "pictures",
    ) -> None:
        super().__init__()
        at_least(
            0, copies=copies, ridge=ridge, looks=looks, pace=pace, template_weight=template_weight
        )
        at_least(1, components=components, dimensions=dimensions)
        one_of(("pictures", "file"), seed_from=seed_from)
        self.copies, self.looks, self.pace, self.seed_from = copies, looks, pace, seed_from
        self.projection = Discriminant(components, dimensions, ridge=ridge, unit_length=unit_length)
        self.parts = [name for name in _PARTS if name in parts]
        if not 0 < len(self.parts) == len(parts):
            raise ValueError(f"parts must be a list from {', '.join(_PARTS)}, not {parts}")
        self.template_weight = template_weight
        self.source = MouthSource(region, lip_model)
        self.recipe = {"parts": self.parts, "copies": copies, "kept": [looks, pace, seed_from]}

    def measure(self, segment: Segment) -> ClipBatch:
        assert segment.aspects is not None
        times, changes = paced(segment.times), self._changes(segment)
        images, aspects = segment.x, segment.aspects
        if not times.equal(segment.times):
            images, aspects = (interpolate(x, segment.times, times) for x in (images, aspects))
        chunks = changes.split(max(1, _PICTURES_AT_ONCE // len(times)))
        described = zip(*(self._described(images, aspects, times, c) for c in chunks), strict=True)
        x, times, lengths = map(torch.cat, described)
        return ClipBatch(x, times, lengths, torch.arange(len(changes)))

    def fit(self, batches: Iterable[ClipBatch], words: list[str], group: Group = None) -> None:
        self.projection.fit(batches, words, group)

    def forward(self, batch: ClipBatch) -> ClipBatch:
        return self.projection(batch)

    def embed(self, batch: ClipBatch) -> ClipBatch:
        """The descriptors, without the aspect and the pace, which depend on how a clip was cut."""
        return replace(batch, x=batch.x[..., : -2 if self.pace else -1])

    def _changes(self, segment: Segment) -> Tensor:
        """How each view is augmented: `(views, 8)` from −1 to 1, and zeros for the clip itself."""
        seed = zlib.crc32(segment.x.contiguous().numpy().data)
        if self.seed_from == "file" and segment.digest:
            seed = int(segment.digest[:15], 16)
        changes = torch.rand(1 + self.copies, 8, generator=torch.Generator().manual_seed(seed))
        changes[0] = 0.5
        return 2 * changes - 1

    def _described(
        self, images: Tensor, aspects: Tensor, times: Tensor, changes: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The features, times and lengths of views, each trimmed and moved to frame 0."""
        images, frames = _augmented(images, changes[:, :6]), len(times)
        starts, ends = (changes[:, 6:].abs() * _TRIM * frames).round().long().T
        lengths = frames - starts - ends
        kept = (starts[:, None] + torch.arange(frames)).clamp(max=frames - 1)
        rows = (kept + frames * torch.arange(len(kept))[:, None]).flatten()
        weights = (frame_mask(lengths, frames) / lengths[:, None])[:, None]

        columns = []
        for name in self.parts:
            describe, weight = _PARTS[name]
            x = describe(images).flatten(0, 1).index_select(0, rows).unflatten(0, kept.shape)
            columns.append(_motion(x, weights, weight))
            if self.looks and name != "flow":  # flow says nothing of a still picture
                columns[-1] += weight * self.looks * normalize(weights @ x, dim=2)
        aspects, times = aspects[kept, None], times[kept]
        columns.append(2 * (aspects - weights @ aspects))
        times = times - times[:, :1]
        if self.pace:
            seconds = times.gather(1, lengths[:, None] - 1) + 1 / _RATE
            columns.append(self.pace * seconds.log()[..., None].expand_as(aspects))
        return torch.cat(columns, 2), times, lengths


def paced(times: Tensor) -> Tensor:
    """Times at about `_RATE`, so that a clip's mean does not depend on its frame rate.

    Gaps are filled in, and then fast stretches are thinned, for one clip may have both.
    """
    filled = times[:1].tolist()
    for start, end in pairwise(times.tolist()):
        steps = max(round((end - start) * _RATE), 1)
        filled += [end - (end - start) * step / steps for step in reversed(range(steps))]
    kept = filled[:1]
    for before, time in pairwise(filled):
        if time + (time - before) / 2 >= kept[-1] + 1 / _RATE:
            kept.append(time)
    return times.new_tensor(kept)


def _augmented(images: Tensor, changes: Tensor) -> Tensor:
    """Standardised `(views, frames, height, width)`. A row of `changes` alters all frames alike."""
    from lipread.features.views import make_views  # only now, because Numba loads slowly

    scales, shifts, turns, gammas = changes.split([2, 2, 1, 1], 1)
    turn = _TURN * turns[..., None] * changes.new_tensor([[0, 1], [-1, 0]])
    shift = (shifts * changes.new_tensor(_SHIFT))[..., None]
    maps = torch.cat([(1 + _SCALE * scales).diag_embed() + turn, shift], -1)
    logs, gammas = (images.float() + 1e-3).log_().contiguous(), 1 + _GAMMA * gammas[:, 0]
    views = logs.new_empty(len(maps), *logs.shape)
    make_views(logs.numpy(), gammas.numpy(), maps.numpy(), views.numpy())
    views = views.flatten(1)
    views -= views.mean(1, keepdim=True)
    views /= views.norm(dim=1, keepdim=True) / images.numel() ** 0.5 + 1e-4
    return views.unflatten(1, images.shape)


def _motion(x: Tensor, weights: Tensor, size: float) -> Tensor:
    """Each frame's departure from its view's mean, scaled to a typical length of `size`."""
    departures = x - weights @ x
    # Numbers that vary a lot are partly quietened: by how much they vary depends on the speaker.
    variances = weights @ departures.square()
    scales = (variances + variances.mean(2, keepdim=True) + 1e-8).rsqrt()
    length = (variances * scales.square()).sum(2, keepdim=True).sqrt()
    return departures.mul_(size * scales / (length + 0.1))
