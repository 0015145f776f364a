"""What every kind of features offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar

from torch import nn

from lipread.batches import Batch
from lipread.corpora.clip import Clip, Kind


class Features(nn.Module, ABC):
    """Two stages. `measure` learns nothing, so its results are cached and shared by all folds.

    `fit` learns from the training clips' measurements, and `forward` applies what it learned.
    """

    kind: ClassVar[Kind]
    shares_fit: ClassVar[bool] = False  # whether `fit` adds up its sums over `group_of(batches)`

    @property
    def beside(self) -> "Features | None":
        """Features of the sound, whose measurements come with these as `Batch.sound`."""
        return None

    @property
    @abstractmethod
    def recipe(self) -> dict[str, Any]:
        """All that `measure` depends on beside the clip, with a version to raise on change."""

    @abstractmethod
    def measure(self, clip: Clip) -> Batch:
        """The views of one clip, on the CPU."""

    @abstractmethod
    def fit(self, batches: Iterable[Batch], words: list[str]) -> None:
        """It may pass over the batches several times."""

    @abstractmethod
    def forward(self, batch: Batch) -> Batch: ...
