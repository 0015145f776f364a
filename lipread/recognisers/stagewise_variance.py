"""Noise whose variance changes over a word."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from lipread.features.batches import ClipBatch
from seqbatch.ranks import Group, summed

_STEADY = 100  # steps' worth of belief that the noise is the same all through a word


class StagewiseVariance(nn.Module):
    """Each feature's variance at each of `stages` parts of a word, as a share of its usual one.

    Networks with one dispersion see the features over its root. It is the same for all words, so
    the change of variables moves all their scores alike.
    """

    def __init__(self, stages: int, width: int) -> None:
        super().__init__()
        self.variances = nn.Buffer(torch.ones(stages, width))

    def forward(self, x: Tensor, progress: Tensor) -> Tensor:
        return x / (self._shares(progress, blur=0.8) @ self.variances).sqrt()

    def fit(
        self,
        batches: Iterable[ClipBatch],
        words: list[str],
        motion: float,
        decay: float,
        group: Group,
    ) -> None:
        """From how much x[t] − decay · x[t − 1] differs among the clips of a word."""
        stages, width = self.variances.shape
        sums = self.variances.new_zeros(len(words), stages, 1 + 2 * width, dtype=torch.float64)
        for batch in batches:
            steps = batch.x[:, 1:] - decay * batch.x[:, :-1]
            shares = self._shares(batch.progress(motion), blur=0.3) * batch.mask[..., None]
            powers = torch.cat([torch.ones_like(steps[..., :1]), steps, steps.square()], 2)
            sums.index_add_(0, batch.targets(words), (shares[:, 1:].mT @ powers).double())
        count, total, square = summed(sums, group).split([1, width, width], 2)
        scatter = (square - total.square() / count.clamp(min=1e-9)).clamp(min=0).sum(0)
        usual = scatter.sum(0) / count.sum((0, 1))
        variances = (scatter / usual + _STEADY) / (count.sum(0) + _STEADY)
        self.variances.copy_(variances.where(usual > 1e-6, 1))

    def _shares(self, progress: Tensor, blur: float) -> Tensor:
        """How much each frame belongs to each stage, `(batch, frames, stages)`."""
        count = len(self.variances)
        places = progress.to(self.variances) * count - 0.5
        # With the stages first, the softmax runs along long rows, which is several times faster.
        distances = (places - torch.arange(count, device=places.device)[:, None, None]) / blur
        return distances.square_().clamp_(max=60).div_(-2).softmax(0).movedim(0, -1)
