"""Two recognisers of other kinds, to read beside ours. They take the same features."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from lipread.features.batches import ClipBatch
from lipread.recognisers import Recogniser

FRAMES = 16


def evenly(batch: ClipBatch) -> Tensor:
    return batch.at(batch.durations * torch.linspace(0, 1, FRAMES))


class BidirectionalGRU(Recogniser):
    def __init__(self, width: int, words: list[str], size: int = 64, steps: int = 400) -> None:
        super().__init__(width, words)
        self.steps, self.gru = steps, nn.GRU(width, size, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(nn.Dropout(0.3), nn.Linear(2 * size, len(words)))

    def fit(self, batches: Iterable[ClipBatch], generator: torch.Generator) -> list[float]:
        x = torch.cat([evenly(batch) for batch in batches])
        targets = torch.cat([batch.targets(self.words) for batch in batches])
        optimiser = torch.optim.AdamW(self.parameters(), weight_decay=0.1)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=self.steps)
        curve = []
        for rows in torch.randint(len(x), (self.steps, 64), generator=generator):
            logits = self._logits(x[rows] + 0.7 * torch.randn_like(x[rows]))
            loss = nn.functional.cross_entropy(logits, targets[rows], label_smoothing=0.1)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            curve.append(-loss.item())
        return curve

    def forward(self, batch: ClipBatch) -> Tensor:
        return self._logits(evenly(batch)).log_softmax(-1)

    def _logits(self, x: Tensor) -> Tensor:
        return self.head(self.gru(x)[0].mean(1))


class KernelRidge(Recogniser):
    """A Gaussian kernel on whole clips. It learns from three views of each, to bound its solve."""

    def fit(self, batches: Iterable[ClipBatch], generator: torch.Generator) -> list[float]:
        self.x = torch.cat([evenly(batch)[batch.views < 3].flatten(1) for batch in batches])
        targets = torch.cat([batch.targets(self.words)[batch.views < 3] for batch in batches])
        self.spread = 2 * self.x.var(0).sum()
        factor = torch.linalg.cholesky(self._kernel(self.x) + torch.eye(len(self.x)))
        self.weights = torch.cholesky_solve(torch.eye(len(self.words))[targets], factor)
        return []

    def forward(self, batch: ClipBatch) -> Tensor:
        return self._kernel(evenly(batch).flatten(1)) @ self.weights

    def _kernel(self, x: Tensor) -> Tensor:
        return torch.cdist(x, self.x).square_().div_(-self.spread).exp_()
