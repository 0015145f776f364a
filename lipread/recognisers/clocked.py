"""Our best diffusion networks for words."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from diffnet.clock import Clock
from diffnet.initial import LearnedStart
from lipread.common.settings import at_least
from lipread.features.batches import ClipBatch
from lipread.recognisers.diffusion import PaperNetworks, size_of
from lipread.recognisers.speaker_mixture import SpeakerMixture
from lipread.recognisers.stagewise_variance import StagewiseVariance
from lipread.recognisers.variance_pooling import count_takes, fair_spreads
from seqbatch.ranks import Group


class ClockedNetworks(PaperNetworks):
    """Networks whose hidden nodes are a noisy clock, and whose observed nodes leak towards it.

    The clock is frozen. A word learns the levels that it sets for the observed nodes.
    """

    def __init__(
        self,
        width: int,
        words: list[str],
        paths: int,
        hidden: int,
        prior: float,
        rounds: int,
        leak: float,
        jitter: float,
        offset: float,
        motion: float,
        stages: int,
        speakers: int,
        fit_paths: int | None = None,
    ) -> None:
        at_least(1, hidden=hidden, stages=stages)
        at_least(0, jitter=jitter, offset=offset, speakers=speakers)
        at_least(0.01, leak=leak)
        if not 0 <= motion < 1:
            raise ValueError(f"motion must be from 0 to below 1, not {motion}")
        super().__init__(width, words, paths, hidden, prior / leak**2, rounds)
        if fit_paths is not None:
            at_least(1, fit_paths=fit_paths)
            self.fit_paths = fit_paths
        self.motion, self.clock = motion, Clock(hidden, jitter, offset, frozen=True)
        self.bank = self.clock.bank(
            len(words), width, paths=paths, leak=leak, learn_dispersion=True, learn_initial=True
        )
        self.span = torch.nn.Buffer(torch.ones(()))  # the steps of a typical training clip
        self.variance = StagewiseVariance(stages, width)
        self.speaker_mixture = SpeakerMixture(speakers)

    def observed(self, batch: ClipBatch) -> tuple[Tensor, Tensor]:
        """Every clip lasts `span`, and its time passes faster where its features move more."""
        progress = batch.progress(self.motion)
        return self.variance(batch.x, progress), self.span * progress

    @torch.no_grad()
    def fit(
        self, batches: Iterable[ClipBatch], generator: torch.Generator, group: Group = None
    ) -> list[float]:
        sequences, frames = size_of(batches, group)
        span = max(1.0, frames / sequences - 1)
        networks = self.bank.networks
        self.span.fill_(span)
        self.clock.set(self.bank, span)
        self.variance.fit(batches, self.words, self.motion, math.exp(-networks.leak), group)
        curve, takes = (
            super().fit(batches, generator, group),
            count_takes(batches, self.words, group),
        )
        assert isinstance(networks.observed_start, LearnedStart)
        for log_spreads in networks.log_dispersion, networks.observed_start.log_scale:
            log_spreads.copy_(fair_spreads(log_spreads, takes))
        self.speaker_mixture.fit(self, batches, takes, generator, group)
        return curve

    def forward(self, batch: ClipBatch) -> Tensor:
        return self.speaker_mixture(self, batch)
