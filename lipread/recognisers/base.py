"""The one interface that protocols and reports know."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from lipread.batches import Batch


class Recogniser(nn.Module, ABC):
    """Scores sequences of `width` features against `words`. Subclasses add their own settings."""

    def __init__(self, width: int, words: list[str]) -> None:
        super().__init__()
        self.width, self.words = width, words

    @abstractmethod
    def fit(self, batches: Iterable[Batch], generator: torch.Generator) -> list[float]:
        """Learn from labelled batches, in any number of passes.

        Returns the training objective for each frame, round by round.
        """

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """Log-likelihoods for each frame, `(batch, words)`. The same batch always scores the same."""
