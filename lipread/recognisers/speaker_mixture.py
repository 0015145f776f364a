"""A mixture of networks for each word: one for anybody, and one for each training speaker."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

import diffnet
from lipread.common.buffers import register_fitted
from lipread.features.batches import ClipBatch
from lipread.recognisers.diffusion import PaperNetworks
from seqbatch.ranks import Group

_NETWORKS_AT_ONCE = 512  # in fitting, where each batch costs some time for every network
_MARGIN = 0.075  # by which a speaker's network must beat the common one, for each frame and feature


class SpeakerMixture(nn.Module):
    """How each speaker's networks differ from the `common` ones. It is not told who speaks.

    People repeat themselves better than each other. So in a corpus of up to `most` speakers, each
    who has said every word gets networks of their own.
    """

    changes: Tensor  # (speakers, words, width, any); see `_levels`

    def __init__(self, most: int) -> None:
        super().__init__()
        self.most = most
        register_fitted(self, changes=torch.float32)
        self._bank: tuple[Any, Any] = None, None  # `changes`, and all their networks

    def fit(
        self,
        common: PaperNetworks,
        batches: Iterable[ClipBatch],
        takes: dict[str, Tensor],
        generator: torch.Generator,
        group: Group,
    ) -> None:
        names = [name for name, counts in takes.items() if counts.all()]
        if names and 1 < len(takes) <= self.most:
            counts = torch.stack([takes[name] for name in names])
            trust = (counts / (counts + 1)).to(self.changes)[..., None, None]
            size = max(1, _NETWORKS_AT_ONCE // len(common.words))
            groups = (names[first : first + size] for first in range(0, len(names), size))
            changes = [_changes(common, some, batches, generator, group) for some in groups]
            self.changes = trust * torch.cat(changes)

    def forward(self, common: PaperNetworks, batch: ClipBatch) -> Tensor:
        """Only the speaker whose networks best fit the clip itself counts for its other views."""
        if not len(self.changes):
            return common.scores(common.bank, batch)
        if self._bank[0] is not self.changes:  # they were fitted, loaded or moved
            everyone = torch.cat([torch.zeros_like(self.changes[:1]), self.changes])
            self._bank = self.changes, _changed(common.bank, everyone)
        scores = common.scores(self._bank[1], batch).unflatten(1, (-1, len(common.words)))
        anybodys, speakers = scores[:, 0], scores[:, 1:]
        likeliest = speakers[batch.views == 0].amax(2).argmax(1)[batch.clips]
        own = speakers.take_along_dim(likeliest[:, None, None], 1)[:, 0]
        return anybodys.maximum(own - _MARGIN * common.width)


def _changes(
    common: PaperNetworks,
    speakers: list[str],
    batches: Iterable[ClipBatch],
    generator: torch.Generator,
    group: Group,
) -> Tensor:
    """What one round of EM on each speaker's clips does to the common networks."""
    before = torch.cat(_levels(common.bank.networks), -1)
    bank = _changed(common.bank, before.new_zeros(len(speakers), *before.shape))
    firsts = {name: number * len(common.words) for number, name in enumerate(speakers)}

    def dealt() -> Iterator[diffnet.Batch]:
        for batch in batches:
            first = batch.lengths.new_tensor([firsts.get(name, -1) for name in batch.speakers])
            if (chosen := first >= 0).any():
                own = batch.rows(chosen)
                x, times = common.observed(own)
                classes = first[chosen] + own.targets(common.words)
                yield from bank.by_class(x, classes, own.lengths, times)
        # A rank with none of their clips must still take part in the sums.
        yield diffnet.Batch(before.new_zeros(1, 0, common.width))

    diffnet.em_round(
        bank.networks, dealt(), common.fit_paths, common.prior / 5, generator, group=group
    )
    return torch.cat(_levels(bank.networks), -1).unflatten(0, (len(speakers), -1)) - before


@torch.no_grad()
def _changed(bank: diffnet.NetworkBank, changes: Tensor) -> diffnet.NetworkBank:
    """One bank of all the words' networks for each speaker in turn, to be scored in one call."""
    bank, change = copy.deepcopy(bank), changes.flatten(0, 1)
    bank.classes, bank.networks.batch_shape = len(change), (len(change),)
    for parameter in bank.parameters():
        parameter.data = torch.cat([parameter.data] * len(changes))
    parts = _levels(bank.networks)
    for part, by in zip(parts, change.split([part.shape[2] for part in parts], 2), strict=True):
        part.add_(by)
    return bank


def _levels(networks: diffnet.DiffusionNetwork) -> list[Tensor]:
    """Views of all that sets the observed nodes' means, each `(words, width, any)`."""
    hidden, first = networks.hidden, networks.observed_start.mean
    return [networks.weight[:, hidden:, :hidden], networks.bias[:, hidden:, None], first[..., None]]
