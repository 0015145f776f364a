"""Plain pixels, as the second paper uses them, and as the first's stand-in for contours."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from lipread.common.settings import at_least
from lipread.corpora import Clip
from lipread.features.base import Features
from lipread.features.batches import ClipBatch
from lipread.features.projections import PrincipalComponents, with_left_deltas
from lipread.lips.mouths import Mouths
from seqbatch.ranks import Group


class Pixels(Features):
    """Principal components of 24 × 16 grey levels, and their deltas."""

    kind = "pictures"
    shares_fit = True

    def __init__(self, components: int, region: str = "auto", lip_model: str | None = None) -> None:
        super().__init__()
        at_least(1, components=components)
        self.principal = PrincipalComponents(components)
        self.mouths = Mouths(region, lip_model)

    @property
    def recipe(self) -> dict[str, Any]:
        return {"name": "pixels", "version": 1, "mouths": self.mouths.recipe}

    def measure(self, clip: Clip) -> ClipBatch:
        images, _, times = self.mouths.regions(clip, height=16, width=24)
        return ClipBatch.of_views([(images.flatten(1), times)])

    def fit(self, batches: Iterable[ClipBatch], words: list[str], group: Group = None) -> None:
        self.principal.fit((batch.x[batch.mask] for batch in batches), group)

    def forward(self, batch: ClipBatch) -> ClipBatch:
        return replace(batch, x=with_left_deltas(self.principal(batch.x)))
