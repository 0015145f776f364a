"""Plain pixels, as the second paper uses them, and as the first's stand-in for contours."""

from collections.abc import Iterable
from dataclasses import replace

from lipread.common.settings import at_least
from lipread.features.base import Features
from lipread.features.batches import ClipBatch
from lipread.features.projections import PrincipalComponents, with_left_deltas
from lipread.segments import SENTENCES, MouthSource, Segment
from seqbatch.ranks import Group


class Pixels(Features):
    """Principal components of 24 × 16 grey levels, and their deltas."""

    shares_fit = own_generator = True

    def __init__(self, components: int, region: str = "auto", lip_model: str | None = None) -> None:
        super().__init__()
        at_least(1, components=components)
        self.principal = PrincipalComponents(components)
        self.source = MouthSource(region, lip_model, (16, 24), SENTENCES)
        self.recipe = {}

    def measure(self, segment: Segment) -> ClipBatch:
        return ClipBatch.of_views([(segment.x.flatten(1), segment.times)])

    def fit(self, batches: Iterable[ClipBatch], words: list[str], group: Group = None) -> None:
        self.principal.fit((batch.x[batch.mask] for batch in batches), group)

    def forward(self, batch: ClipBatch) -> ClipBatch:
        return replace(batch, x=with_left_deltas(self.principal(batch.x)))
