"""The one interface that protocols and reports know."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from lipread.features.batches import ClipBatch
from seqbatch.ranks import Group

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Scores = dict[str, float]  # of the labels that a clip may have; the highest is the answer


class Example(NamedTuple):
    """One labelled clip, without its augmented copies."""

    batch: ClipBatch
    pictures: Callable[[], Tensor | None]  # reads what the features saw, if they saw pictures


class Recogniser(nn.Module, ABC):
    """Scores sequences of `width` features against `words`. Subclasses add their own settings."""

    shares_fit: ClassVar[bool] = False  # whether `fit` adds up its sums over its `group`
    own_generator = False  # whether `fit` draws from its `generator` alone
    adapts: ClassVar[bool] = False  # whether an `Adapter` may change its features

    def __init__(self, width: int, words: list[str]) -> None:
        super().__init__()
        self.width, self.words = width, words

    @staticmethod
    def words_in(label: str) -> list[str]:
        """What it learns of a label. Unless it reads sentences, a phrase is one word."""
        return [label]

    @abstractmethod
    def fit(
        self, batches: Iterable[ClipBatch], generator: torch.Generator, group: Group = None
    ) -> list[float]:
        """Learn from labelled batches, in any number of passes.

        Returns the training objective for each frame, round by round.
        """

    @abstractmethod
    def read(self, batch: ClipBatch) -> list[Scores]:
        """For each clip, the labels that it may have. The label "" means that nothing was said."""

    def figures(self, clip: Example, others: Iterable[Example]) -> Iterator[tuple[str, "Figure"]]:
        """Titled pictures for reports, of what it makes of a clip. `others` are of its speaker."""
        yield from ()


class WordRecogniser(Recogniser):
    """Each clip is one of the `words`, and all of them are scored."""

    @abstractmethod
    def forward(self, batch: ClipBatch) -> Tensor:
        """Log scores, `(batch, words)`. A clip scores the same every time, and in any batch."""

    def read(self, batch: ClipBatch) -> list[Scores]:
        """The mean of each clip's views' scores."""
        firsts = (batch.views == 0).nonzero()[1:, 0].tolist()
        clips = self(batch).cpu().tensor_split(firsts)
        return [dict(zip(self.words, views.mean(0).tolist(), strict=True)) for views in clips]


def best(scores: Scores) -> str:
    return max(scores, key=scores.__getitem__)


def pooled(several: Sequence[Scores]) -> Scores:
    """Each label's mean over the models that scored it, with the labels most often scored first.

    Models of sentences score only their own answer, so these tie at 0, and `best` takes the vote.
    """
    margins = defaultdict(list)
    for scores in several:
        top = max(scores.values())  # each model has its own units
        for label, score in scores.items():
            margins[label].append(score - top)
    ranked = sorted(margins, key=lambda label: -len(margins[label]))
    return {label: fmean(margins[label]) for label in ranked}
