"""A bank of diffusion networks, one for each word."""

import math
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

import diffnet
from lipread.batches import Batch, group_of
from lipread.recognisers.base import Recogniser
from lipread.settings import at_least
from seqbatch.ranks import summed


class PaperNetworks(Recogniser):
    """The first paper's networks, fitted by eq. 18. It takes any two frames to be 1/30 s apart."""

    shares_fit = True

    def __init__(
        self, width: int, words: list[str], paths: int, hidden: int, prior: float, rounds: int
    ) -> None:
        super().__init__(width, words)
        at_least(1, paths=paths, rounds=rounds)
        at_least(0, prior=prior)
        self.prior, self.rounds = prior, rounds
        self.bank = diffnet.NetworkBank(len(words), width, hidden, paths=paths)

    def times(self, batch: Batch) -> Tensor | None:
        return None

    def fit(self, batches: Iterable[Batch], generator: torch.Generator) -> list[float]:
        def dealt() -> Iterator[diffnet.Batch]:
            for batch in batches:
                labels = batch.targets(self.words)
                yield from self.bank.by_class(batch.x, labels, batch.lengths, self.times(batch))

        (_, frames), group = _size(batches), group_of(batches)
        networks, paths = self.bank.networks, self.bank.paths
        objectives = [
            diffnet.em_round(networks, dealt(), paths, self.prior, generator, group=group)
            for _ in range(self.rounds)
        ]
        return [float(objective.sum()) / frames for objective in objectives]

    def forward(self, batch: Batch) -> Tensor:
        # Each view gets paths of its own, so that their mean has less sampling error.
        same = torch.Generator().manual_seed(0)
        scores = self.bank(
            batch.x, batch.lengths, self.times(batch), generator=same, keys=batch.views
        )
        return scores / batch.lengths[:, None]


class ClockedNetworks(PaperNetworks):
    """Networks whose hidden nodes are a noisy clock, and whose observed nodes leak towards it.

    The hidden nodes rise at one speed from staggered starts, so they switch on one after another
    over the word. One Brownian motion shakes them all, which makes each path a warp of time. The
    observed nodes relax towards a level that the clock sets, and that level is what a word learns.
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
    ) -> None:
        at_least(1, hidden=hidden)
        at_least(0.01, leak=leak)
        if not 0 <= motion < 1:
            raise ValueError(f"motion must be from 0 to below 1, not {motion}")
        super().__init__(width, words, paths, hidden, prior / leak**2, rounds)
        self.motion, self.jitter = motion, jitter
        self.rise = 2.0 * hidden  # of each hidden node over a word: neighbours switch on 2 apart
        switches = (torch.arange(hidden) + 0.5) / hidden
        start = diffnet.FixedStart(
            -self.rise * switches, torch.full((hidden, 1), self.rise * offset)
        )
        self.bank = diffnet.NetworkBank(
            len(words),
            width,
            hidden,
            paths=paths,
            leak=leak,
            hidden_leak=0.0,
            share_dispersion=True,
            learn_initial=True,
            lateral=False,
            hidden_start=start,
            hidden_dispersion=torch.zeros(hidden, 1),
        )
        self.span = torch.nn.Buffer(torch.ones(()))  # the steps of a typical training clip

    def times(self, batch: Batch) -> Tensor:
        """Every clip lasts `span`, and its time passes faster where its features move more."""
        return self.span * batch.progress(self.motion)

    @torch.no_grad()
    def fit(self, batches: Iterable[Batch], generator: torch.Generator) -> list[float]:
        sequences, frames = _size(batches)
        span = max(1.0, frames / sequences - 1)
        networks = self.bank.networks
        self.span.fill_(span)
        networks.weight.zero_()
        networks.bias[:, : networks.hidden] = self.rise / span
        networks.hidden_dispersion.fill_(self.rise * self.jitter / math.sqrt(span))
        return super().fit(batches, generator)


def _size(batches: Iterable[Batch]) -> list[int]:
    """How many sequences and frames there are, on all the ranks."""
    sizes = torch.tensor([(len(batch.lengths), int(batch.lengths.sum())) for batch in batches])
    return summed(sizes.sum(0), group_of(batches)).tolist()
