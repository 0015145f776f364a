"""For any time series: two banks of diffusion networks, weighed on held-out training clips."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from diffnet.series.calibration import calibration_weights, held_out_folds
from diffnet.series.classifier import SeriesClassifier
from diffnet.series.grid import Series
from lipread.features.batches import ClipBatch
from lipread.features.projections import Discriminant
from lipread.recognisers import WordRecogniser, build_recogniser
from lipread.recognisers.base import Example
from seqbatch.ranks import Group, copy_first, gathered


class ProjectedNetworks(nn.Module):
    """`model=diffnet`, behind the projection that `features=arrays` would have made, if any."""

    def __init__(
        self, width: int, words: list[str], sizes: tuple[int, int] | None, settings: dict[str, Any]
    ) -> None:
        super().__init__()
        self.projection = sizes and Discriminant(*sizes, standardise=True)
        self.width = min(2 * width, 2 * sizes[0], sizes[1]) if sizes else width
        self.networks = build_recogniser(settings | {"name": "diffnet"}, self.width, words)

    def fit(self, batches: list[ClipBatch], generator: torch.Generator) -> list[float]:
        if self.projection:
            self.projection.fit(batches, self.networks.words)
        return self.networks.fit([*map(self.projected, batches)], generator)

    def forward(self, batch: ClipBatch) -> Tensor:
        return self.networks(self.projected(batch))

    def projected(self, batch: ClipBatch) -> ClipBatch:
        """With zeros for the dimensions that the training clips did not have."""
        x = self.projection(batch).x if self.projection else batch.x
        return replace(batch, x=nn.functional.pad(x, (0, self.width - x.shape[2])))


class SeriesNetworks(WordRecogniser):
    """The clocked networks suit speech; `DiffusionClassifier`'s networks suit most other series.

    Held-out speakers, or else held-out clips, set their weights. The second bank is fitted only
    if the first makes a mistake on those. The other `settings` are those of `model=diffnet`.
    """

    shares_fit = adapts = True

    def __init__(
        self, width: int, words: list[str], project: bool, components: int, dimensions: int,
        filters: int, steps: int, **settings: Any,
    ) -> None:  # fmt: skip
        super().__init__(width, words)
        self._arguments = width, words, (components, dimensions) if project else None, settings
        self.clocked = ProjectedNetworks(*self._arguments)
        self.filtered = SeriesClassifier(width, len(words), filters, steps=steps)
        self.weights = nn.Buffer(torch.tensor([1.0, 0.0]))

    def fit(
        self, batches: Iterable[ClipBatch], generator: torch.Generator, group: Group = None
    ) -> list[float]:
        """It holds all the clips in memory, on every rank."""
        shares = gathered([batch.to(torch.device("cpu")) for batch in batches], group)
        batches = [batch.to(self.weights.device) for share in shares for batch in share]
        clips = [batch.originals() for batch in batches]
        labels = torch.cat([batch.targets(self.words) for batch in clips]).cpu()
        names = [name for batch in clips for name in batch.speakers]
        folds = held_out_folds(labels, torch.from_numpy(np.unique(names, return_inverse=True)[1]))
        if folds:
            first = torch.cat([self._held_out(batches, fold, generator) for fold in folds])
            truth = labels[torch.cat(folds)]
            if (first.argmax(1) != truth).any():
                series = [one for batch in clips for one in _series(batch)]
                second = self.filtered.fit(series, labels, folds)
                self.weights.copy_(calibration_weights(torch.stack([first, second]), truth))
        curve = self.clocked.fit(batches, generator)
        copy_first(self, group)
        return curve

    def forward(self, batch: ClipBatch) -> Tensor:
        scores = self.weights[0] * self.clocked(batch)
        if self.weights[1]:
            scores = scores + self.weights[1] * self.filtered([*_series(batch)]).to(scores)
        return scores

    def figures(self, clip: Example, others: Iterable[Example]) -> Iterator[tuple[str, Any]]:
        def projected(example: Example) -> Example:
            return example._replace(batch=self.clocked.projected(example.batch))

        return self.clocked.networks.figures(projected(clip), map(projected, others))

    @torch.no_grad()
    def _held_out(
        self, batches: list[ClipBatch], fold: Tensor, generator: torch.Generator
    ) -> Tensor:
        """The scores of a fold's clips, in rising order, by clocked networks fitted on the rest."""
        seen, unseen, start = [], [], 0
        for batch in batches:
            held = torch.isin(start + batch.clips, fold.to(batch.x.device))
            seen += [batch.rows(~held)] * (not held.all())
            unseen += [batch.rows(held).originals()] * bool(held.any())
            start += int(batch.clips[-1]) + 1
        networks = ProjectedNetworks(*self._arguments).to(self.weights.device)
        networks.fit(seen, generator)
        return torch.cat([*map(networks, unseen)]).cpu()


def _series(batch: ClipBatch) -> Iterator[Series]:
    x, times = batch.x.double().numpy(force=True), batch.times.double().numpy(force=True)
    for row, length in enumerate(batch.lengths.tolist()):
        yield Series(x[row, :length], times[row, :length])
