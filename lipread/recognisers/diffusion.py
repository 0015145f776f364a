"""A bank of diffusion networks, one for each word."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import torch
from torch import Tensor

import diffnet
from diffnet.em import em_rounds
from lipread.common.settings import at_least
from lipread.features.batches import ClipBatch, kept
from lipread.recognisers.base import Example, WordRecogniser
from seqbatch import Reiterable
from seqbatch.ranks import Group, summed


class PaperNetworks(WordRecogniser):
    """The first paper's networks, fitted by eq. 18. It takes any two frames to be 1/30 s apart."""

    shares_fit = own_generator = adapts = True

    def __init__(
        self, width: int, words: list[str], paths: int, hidden: int, prior: float, rounds: int
    ) -> None:
        super().__init__(width, words)
        at_least(1, paths=paths, rounds=rounds)
        at_least(0, prior=prior)
        self.prior, self.rounds, self.fit_paths = prior, rounds, paths
        self.bank = diffnet.NetworkBank(len(words), width, hidden, paths=paths)

    def observed(self, batch: ClipBatch) -> tuple[Tensor, Tensor | None]:
        """What the observed nodes are held to, and at which times."""
        return batch.x, None

    def dealt(self, batch: ClipBatch) -> Iterator[diffnet.Batch]:
        """Each sequence, to the network of its word."""
        x, times = self.observed(batch)
        return self.bank.by_class(x, batch.targets(self.words), batch.lengths, times)

    def fit(
        self, batches: Iterable[ClipBatch], generator: torch.Generator, group: Group = None
    ) -> list[float]:
        _, frames = size_of(batches, group)
        dealt = kept(Reiterable(lambda: chain.from_iterable(map(self.dealt, batches))))
        objectives = em_rounds(
            self.bank.networks, dealt, self.rounds, self.fit_paths, self.prior, generator,
            group=group,
        )  # fmt: skip
        return (objectives.sum(1) / frames).tolist()

    def forward(self, batch: ClipBatch) -> Tensor:
        return self.scores(self.bank, batch)

    def figures(self, clip: Example, others: Iterable[Example]) -> Iterator[tuple[str, Any]]:
        from lipread.recognisers.network_figures import network_figures  # Matplotlib loads slowly

        return network_figures(self, clip, others)

    def scores(self, bank: diffnet.NetworkBank, batch: ClipBatch) -> Tensor:
        # Each view gets paths of its own, so that their mean has less sampling error.
        same, (x, times) = torch.Generator().manual_seed(0), self.observed(batch)
        scores = bank(x, batch.lengths, times, generator=same, keys=batch.views)
        return scores / batch.lengths[:, None]


def size_of(batches: Iterable[ClipBatch], group: Group) -> list[int]:
    """How many sequences and frames there are, on all the ranks."""
    sizes = torch.tensor([(len(batch.lengths), int(batch.lengths.sum())) for batch in batches])
    return summed(sizes.sum(0), group).tolist()
