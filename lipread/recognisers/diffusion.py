"""A bank of diffusion networks, one for each word."""

from collections.abc import Iterable, Iterator
from itertools import chain

import torch
from torch import Tensor

import diffnet
from lipread.batches import Batch, group_of
from lipread.recognisers.base import Recogniser
from lipread.settings import at_least
from seqbatch.ranks import summed


class PaperNetworks(Recogniser):
    """The first paper's networks, fitted by eq. 18. It takes any two frames to be 1/30 s apart."""

    shares_fit = adapts = True

    def __init__(
        self, width: int, words: list[str], paths: int, hidden: int, prior: float, rounds: int
    ) -> None:
        super().__init__(width, words)
        at_least(1, paths=paths, rounds=rounds)
        at_least(0, prior=prior)
        self.prior, self.rounds = prior, rounds
        self.bank = diffnet.NetworkBank(len(words), width, hidden, paths=paths)

    def observed(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """What the observed nodes are held to, and at which times."""
        return batch.x, None

    def dealt(self, batch: Batch) -> Iterator[diffnet.Batch]:
        """Each sequence, to the network of its word."""
        x, times = self.observed(batch)
        return self.bank.by_class(x, batch.targets(self.words), batch.lengths, times)

    def fit(self, batches: Iterable[Batch], generator: torch.Generator) -> list[float]:
        (_, frames), group = size_of(batches), group_of(batches)
        networks, paths, curve = self.bank.networks, self.bank.paths, []
        for _ in range(self.rounds):
            dealt = chain.from_iterable(map(self.dealt, batches))
            objective = diffnet.em_round(networks, dealt, paths, self.prior, generator, group=group)
            curve.append(float(objective.sum()) / frames)
        return curve

    def forward(self, batch: Batch) -> Tensor:
        return self.scores(self.bank, batch)

    def scores(self, bank: diffnet.NetworkBank, batch: Batch) -> Tensor:
        # Each view gets paths of its own, so that their mean has less sampling error.
        same, (x, times) = torch.Generator().manual_seed(0), self.observed(batch)
        scores = bank(x, batch.lengths, times, generator=same, keys=batch.views)
        return scores / batch.lengths[:, None]


def size_of(batches: Iterable[Batch]) -> list[int]:
    """How many sequences and frames there are, on all the ranks."""
    sizes = torch.tensor([(len(batch.lengths), int(batch.lengths.sum())) for batch in batches])
    return summed(sizes.sum(0), group_of(batches)).tolist()
