"""Plain pixels, for the first paper's recipe where there are no contours."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from lipread.batches import Batch
from lipread.corpora import Clip
from lipread.features.base import Features
from lipread.features.projections import PrincipalComponents, with_left_deltas
from lipread.regions import mouth_regions
from lipread.settings import at_least


class Pixels(Features):
    """Principal components of 24 × 16 grey levels, and their deltas."""

    kind = "pictures"

    def __init__(self, components: int) -> None:
        super().__init__()
        at_least(1, components=components)
        self.principal = PrincipalComponents(components)

    @property
    def recipe(self) -> dict[str, Any]:
        return {"name": "pixels", "version": 1}

    def measure(self, clip: Clip) -> Batch:
        images, _, times = mouth_regions(clip, height=16, width=24)
        return Batch.of_views([(images.flatten(1), times)])

    def fit(self, batches: Iterable[Batch], words: list[str]) -> None:
        self.principal.fit(batch.x[batch.mask] for batch in batches)

    def forward(self, batch: Batch) -> Batch:
        return replace(batch, x=with_left_deltas(self.principal(batch.x)))
