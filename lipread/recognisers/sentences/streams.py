"""Some of the features, and the MLP that scores the states from them."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

import hmm
from lipread.features.batches import ClipBatch, with_deltas

_VIEWS = 2  # how many of a frame's views an MLP trains on, on average
_SILENCE_KEPT = 0.25  # the share of silent frames that it trains on: there are so many


class Evidence(NamedTuple):
    """What one stream makes of a batch."""

    scores: Tensor  # (batch, frames, states): log P(state | x) − log P(state)
    speech: Tensor  # (batch, frames): the probability that a word is being said; 0 in the padding
    entropy: Tensor  # (batch, frames): of its state, given that one is


class StreamClassifier(nn.Module):
    """`options` are those of `hmm.Hybrid`."""

    def __init__(self, lexicon: hmm.Lexicon, columns: range, deltas: bool, **options: Any) -> None:
        super().__init__()
        self.columns, self.deltas = columns, deltas
        self.spoken = lexicon.states - lexicon.silence  # the states of words come first
        self.mlp = hmm.Hybrid(lexicon.states, len(columns) * (1 + deltas), **options)

    def fit(self, batch: ClipBatch, targets: Tensor, held_out: Tensor) -> float:
        """Returns the held-out cross-entropy. `targets` and `held_out` have a row for each clip."""
        own, clean = self._own(batch), batch.views == 0
        # A copy may alter one stream only.
        new = clean | (own != own[clean][batch.clips]).any((1, 2))
        clips = batch.clips[new]
        targets = targets[clips]  # a copy keeps the alignment of its clip
        share = min(1, _VIEWS * len(held_out) / len(clips))
        shares = torch.where(targets < self.spoken, share, share * _SILENCE_KEPT)
        targets = targets.where(torch.rand_like(shares) < shares, -1)
        return self.mlp.fit(self._inputs(batch.rows(new)), targets, held_out[clips])

    def forward(self, batch: ClipBatch) -> Evidence:
        scores = self.mlp(self._inputs(batch))
        joint = (scores + self.mlp.log_prior)[..., : self.spoken]
        total = joint.logsumexp(-1, keepdim=True)
        given = joint - total
        return Evidence(scores, total[..., 0].exp() * batch.mask, -(given.exp() * given).sum(-1))

    def _own(self, batch: ClipBatch) -> Tensor:
        return batch.x[..., self.columns.start : self.columns.stop]

    def _inputs(self, batch: ClipBatch) -> Tensor:
        """The padding repeats the last frame, so that a clip scores the same in any batch."""
        x = with_deltas(self._own(batch)) if self.deltas else self._own(batch)
        return x.where(batch.mask[..., None], x[torch.arange(len(x)), batch.lengths - 1, None])
