"""What every kind of features offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

from torch import nn

from lipread.corpora.clip import Clip, Kind
from lipread.errors import InputError
from lipread.features.batches import ClipBatch
from seqbatch.ranks import Group


class Utterance(NamedTuple):
    """The measurements of what is said between two times of a clip, in seconds."""

    start: float
    end: float
    batch: ClipBatch


class Features(nn.Module, ABC):
    """Two stages. `measure` learns nothing, so its results are cached and shared by all folds.

    `fit` learns from the training clips' measurements, and `forward` applies what it learned.
    """

    kind: ClassVar[Kind]
    shares_fit: ClassVar[bool] = False  # whether `fit` adds up its sums over its `group`

    @property
    def beside(self) -> "Features | None":
        """Features of the sound, whose measurements come with these as `ClipBatch.sound`."""
        return None

    @property
    @abstractmethod
    def recipe(self) -> dict[str, Any]:
        """All that `measure` depends on beside the clip, and a version.

        Raise the version when the code of `measure` or `forward` comes to give other numbers.
        """

    @property
    def versions(self) -> list[int]:
        """Of the recipes behind these features. A model reads only what its own versions make."""
        own = [part["version"] for part in (self.recipe, self.recipe.get("mouths")) if part]
        return own + (self.beside.versions if self.beside else [])

    @abstractmethod
    def measure(self, clip: Clip) -> ClipBatch:
        """The views of one clip, on the CPU."""

    def utterances(self, clip: Clip, longest: float) -> list[Utterance]:
        """Each word of a clip, measured as if it were a clip. By default, all of it is one.

        A pause within `longest` seconds of speech parts nothing. A clip may hold no word.
        """
        sound = self.beside.measure(clip) if self.beside else None
        batch = replace(self.measure(clip), sound=sound)
        streams = [part.x[0, : part.lengths[0]] for part in (batch, sound) if part]
        changes = any((x != x[0]).any() for x in streams)
        return [Utterance(0.0, float(batch.durations[0]), batch)] if changes else []

    def check(self, clip: Clip) -> None:
        """Refuse a clip of another kind. A video will do for sound."""
        if clip.kind != self.kind and (clip.kind, self.kind) != ("pictures", "sound"):
            raise InputError(f"{clip.path}: these features are made from {self.kind}")

    @abstractmethod
    def fit(self, batches: Iterable[ClipBatch], words: list[str], group: Group = None) -> None:
        """It may pass over the batches several times."""

    @abstractmethod
    def forward(self, batch: ClipBatch) -> ClipBatch: ...
