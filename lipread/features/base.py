"""What every kind of features offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from torch import nn

from lipread.corpora import Clip
from lipread.features.batches import ClipBatch
from lipread.segments import Segment, Source
from seqbatch.ranks import Group


class Features(nn.Module, ABC):
    """From the segments that `source` cuts to a few numbers a frame, in two stages.

    `measure` learns nothing, so its results are cached and shared by all folds. `fit` learns from
    the training clips' measurements, and `forward` applies what it learned.
    """

    source: Source
    shares_fit: ClassVar[bool] = False  # whether `fit` adds up its sums over its `group`
    own_generator: ClassVar[bool] = False  # whether it never draws from torch's global generators
    # The settings that `measure` depends on, which name its results in the cache. None: all.
    recipe: Mapping[str, Any] | None = None

    # How much the likeness of `embed` to the training takes' adds to a recogniser's scores.
    template_weight = 0.0
    # The least likeness of a known word, from that of unknown words, 0, to left-out takes', 1.
    # The first is for training speakers, whose new takes vary more than those of one sitting. The
    # second is for strangers, who may be unlike all of them.
    thresholds = 0.25, 0.2125

    @abstractmethod
    def measure(self, segment: Segment) -> ClipBatch:
        """The views of one segment: itself, then any augmented copies."""

    def check(self, clip: Clip) -> None:
        """Refuse a clip that would be an unfair test of what was learned."""

    def fit(self, batches: Iterable[ClipBatch], words: list[str], group: Group = None) -> None:
        """It may pass over the batches several times."""

    def forward(self, batch: ClipBatch) -> ClipBatch:
        return batch

    def embed(self, batch: ClipBatch) -> ClipBatch:
        """What unknown words are told by: up to a few hundred numbers a frame."""
        return self(batch)
