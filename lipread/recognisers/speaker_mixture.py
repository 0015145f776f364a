"""A mixture of networks for each word: one for anybody, and one for each training speaker."""

import copy
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn

import diffnet
from lipread.common.buffers import register_fitted
from lipread.features.batches import ClipBatch
from lipread.recognisers.diffusion import PaperNetworks
from seqbatch.ranks import Group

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
        self._banks: tuple[Tensor, dict[int | None, diffnet.NetworkBank]] = self.changes, {}

    def fit(
        self,
        common: PaperNetworks,
        batches: Iterable[ClipBatch],
        takes: dict[str, Tensor],
        generator: torch.Generator,
        group: Group,
    ) -> None:
        changes = []
        for speaker, counts in takes.items():
            if 1 < len(takes) <= self.most and counts.all():
                trust = (counts / (counts + 1)).to(self.changes)[:, None, None]
                changes.append(trust * _change(common, speaker, batches, generator, group))
        if changes:
            self.changes = torch.stack(changes)

    def forward(self, common: PaperNetworks, batch: ClipBatch) -> Tensor:
        """Only the speaker whose networks best fit the clip itself scores its other views."""
        scores = common.scores(common.bank, batch)
        if not len(self.changes):
            return scores
        everyone = common.scores(self._bank(common, None), batch.originals())
        likeliest = everyone.argmax(1) // len(common.words)
        for speaker in likeliest.unique().tolist():
            rows = likeliest[batch.clips] == speaker
            bank = self._bank(common, speaker)
            own = common.scores(bank, batch.rows(rows)) - _MARGIN * common.width
            scores[rows] = scores[rows].maximum(own)
        return scores

    def _bank(self, common: PaperNetworks, speaker: int | None) -> diffnet.NetworkBank:
        """One speaker's, or everyone's. It is kept until `changes` is fitted, loaded or moved."""
        if self._banks[0] is not self.changes:
            self._banks = self.changes, {}
        if speaker not in (banks := self._banks[1]):
            changes = self.changes if speaker is None else self.changes[speaker, None]
            banks[speaker] = _changed(common.bank, changes)
        return banks[speaker]


def _change(
    common: PaperNetworks,
    speaker: str,
    batches: Iterable[ClipBatch],
    generator: torch.Generator,
    group: Group,
) -> Tensor:
    """What one round of EM on the speaker's clips does to the common networks."""

    def own() -> Iterator[diffnet.Batch]:
        for batch in batches:
            if speaker in batch.speakers:
                chosen = [name == speaker for name in batch.speakers]
                yield from common.dealt(batch.rows(torch.tensor(chosen, device=batch.x.device)))
        # A rank with none of their clips must still take part in the sums.
        yield diffnet.Batch(common.bank.scale.new_zeros(1, 0, common.width))

    networks, paths = copy.deepcopy(common.bank.networks), common.bank.paths
    diffnet.em_round(networks, own(), paths, common.prior / 5, generator, group=group)
    return torch.cat(_levels(networks), -1) - torch.cat(_levels(common.bank.networks), -1)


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
