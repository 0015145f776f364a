"""Adapt to new speakers from their clips, without their labels."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn

from lipread.features.batches import ClipBatch
from seqbatch.ranks import Group, summed

_PRIOR_CLIPS = 40  # the training speakers count as this many of a speaker's clips


class Adapter(nn.Module):
    """Maps each speaker's features so that they vary as the training speakers' do.

    It takes a speaker's clips to hold the words about as the training clips did.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.usual = nn.Buffer(torch.eye(width))  # the mean of x xᵀ over a training clip

    def fit(self, batches: Iterable[ClipBatch], group: Group = None) -> None:
        total, count = torch.zeros_like(self.usual), self.usual.new_zeros(())
        for batch in batches:
            moments = _moments(batch.originals())
            total, count = total + moments.sum(0), count + len(moments)
        total, count = summed((total, count), group)
        self.usual.copy_(total / count)

    def forward(self, batches: Iterable[ClipBatch]) -> Iterator[ClipBatch]:
        """It passes over the batches twice."""
        totals: dict[str, Tensor] = {}
        counts = Counter[str]()
        for batch in batches:
            clips = batch.originals()
            counts.update(clips.speakers)
            for name, moment in zip(clips.speakers, _moments(clips), strict=True):
                totals[name] = totals.get(name, _PRIOR_CLIPS * self.usual) + moment
        root = _power(self.usual, 0.5)
        maps = {
            name: _power(total / (counts[name] + _PRIOR_CLIPS), -0.5) @ root
            for name, total in totals.items()
        }
        for batch in batches:
            yield replace(batch, x=batch.x @ torch.stack([maps[name] for name in batch.speakers]))


def _moments(batch: ClipBatch) -> Tensor:
    x = batch.x * batch.mask[..., None]
    return x.mT @ x / batch.lengths[:, None, None]


def _power(matrix: Tensor, exponent: float) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    return vectors * values.maximum(1e-6 * values[-1]) ** exponent @ vectors.mT
