"""Left-right hidden Markov models, one for each word."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

import hmm
from lipread.common.settings import at_least
from lipread.errors import InputError
from lipread.features.batches import ClipBatch
from lipread.recognisers.base import WordRecogniser
from lipread.recognisers.variance_pooling import count_takes, fair_spreads
from seqbatch import Reiterable
from seqbatch.ranks import Group

_HELD_OUT = 10  # one clip in this many decides when an MLP stops


class _Words(WordRecogniser):
    """Every clip is resampled to the same number of frames, so that any clip fits any model."""

    adapts = True

    def __init__(
        self, width: int, words: list[str], states: int, frames: int, motion: float, scale: float
    ) -> None:
        super().__init__(width, words)
        at_least(3, states=states)
        at_least(states // 2 + 1, frames=frames)  # a path moves on by two states at most
        at_least(0.001, scale=scale)
        if not 0 <= motion < 1:
            raise ValueError(f"motion must be from 0 to below 1, not {motion}")
        self.frames, self.motion, self.scale = frames, motion, scale

    def resampled(self, batch: ClipBatch) -> Tensor:
        """Even steps through a blend of the time that has passed and the distance travelled."""
        return batch.stepped(self.frames, self.motion)


class GaussianWords(_Words):
    """Gaussian mixtures over the part of each frame that the one before does not predict."""

    shares_fit = own_generator = True

    def __init__(
        self,
        width: int,
        words: list[str],
        states: int,
        frames: int,
        motion: float,
        scale: float,
        memory: float,
        components: int,
        covariance: str,
        prior: float,
        rounds: int,
    ) -> None:
        super().__init__(width, words, states, frames, motion, scale)
        at_least(1, rounds=rounds)
        if not 0 <= memory < 1:
            raise ValueError(f"memory must be from 0 to below 1, not {memory}")
        self.memory, self.rounds = memory, rounds
        mixtures = hmm.GaussianMixture(
            states, width, components, covariance, batch_shape=(len(words),), prior=prior
        )
        self.models = hmm.HMM(mixtures, hmm.left_right(states, jump=2, must_finish=True))

    def residuals(self, batch: ClipBatch) -> Tensor:
        """x[t] − memory · x[t − 1], with the first frame scaled to vary as much as the rest."""
        x = self.resampled(batch)
        first = x[:, :1] * math.sqrt(1 - self.memory**2)
        return torch.cat([first, x[:, 1:] - self.memory * x[:, :-1]], 1)

    def fit(
        self, batches: Iterable[ClipBatch], generator: torch.Generator, group: Group = None
    ) -> list[float]:
        def pieces() -> Iterator[Any]:
            for batch in batches:
                yield self.residuals(batch), None, batch.targets(self.words)

        self.models.fit_stream(
            Reiterable(pieces), iterations=self.rounds, tolerance=0.0, group=group
        )
        self._even_out(count_takes(batches, self.words, group))
        return self.models.history.mean(1).tolist()

    @torch.no_grad()
    def _even_out(self, takes: dict[str, Tensor]) -> None:
        """Scale each word's Gaussians as a whole. They still differ from state to state."""
        mixtures = self.models.emission
        assert isinstance(mixtures, hmm.GaussianMixture)
        own = mixtures.form.variances(mixtures.scales).abs().log().flatten(1).mean(1, keepdim=True)
        mixtures.scales.flatten(1).mul_((fair_spreads(own, takes) - own).exp())

    def forward(self, batch: ClipBatch) -> Tensor:
        models = self.models
        scores = self.scale * models.scores(self.residuals(batch))
        chains = models.initial(), models.transition(), scores, None, models.log_final
        return hmm.log_likelihood(*chains).T / (self.scale * self.frames)


class HybridWords(_Words):
    """The second paper's hybrid: one MLP gives the posteriors of all the words' states.

    Training shuffles the frames of all clips, so it holds their resampled features in memory.
    """

    def __init__(
        self,
        width: int,
        words: list[str],
        states: int,
        frames: int,
        motion: float,
        scale: float,
        hidden: int,
        context: int,
        spacing: int,
        dropout: float,
        noise: float,
        epochs: int,
        realignments: int,
    ) -> None:
        super().__init__(width, words, states, frames, motion, scale)
        lexicon = hmm.Lexicon(words, states, silence=0, jump=2)
        hybrid = hmm.Hybrid(
            lexicon.states,
            width,
            [hidden],
            context,
            spacing,
            dropout=dropout,
            noise=noise,
            epochs=epochs,
            realignments=realignments,
            patience=2,
        )
        self.models = hmm.WordModels(lexicon, hybrid)

    def fit(
        self, batches: Iterable[ClipBatch], generator: torch.Generator, group: Group = None
    ) -> list[float]:
        parts = [(self.resampled(batch), batch.views, batch.labels) for batch in batches]
        x, views, labels = zip(*parts, strict=True)
        said = [label for part in labels for label in part]
        held_out = _held_out(said, torch.cat(views).tolist())
        transcripts = [[label] for label in said]
        self.models.fit(torch.cat(x), transcripts, iterations=2, held_out=held_out)
        return self.models.history.tolist()

    def forward(self, batch: ClipBatch) -> Tensor:
        scores = self.models.word_scores(self.resampled(batch), scale=self.scale)
        return scores / (self.scale * self.frames)


def _held_out(labels: list[str], views: list[int]) -> Tensor:
    """Every tenth clip of each word, with all its views, but never a word's only clip."""
    clips, marks = dict.fromkeys(labels, 0), []
    for label, view in zip(labels, views, strict=True):
        clips[label] += view == 0
        marks.append(clips[label] % _HELD_OUT == 2)
    if not any(marks):
        raise InputError(
            "model=hmm_mlp needs two clips of some word, to hold one out; try model=hmm"
        )
    return torch.tensor(marks)
