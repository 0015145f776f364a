"""Random filters, a learned projection and a bank of networks: a classifier of any series."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from diffnet.deep import DeepClassifier, Examples, clock_bank, fit, shuffled_batches
from diffnet.series.calibration import calibration_weights
from diffnet.series.filters import WINDOWS, RandomFilters
from diffnet.series.grid import Grid, Series

_BATCH = 32
_CHUNK = 256  # series whose features are in memory at once, as floats
_COPIES, _COPIED_SERIES, _COPIED_FRAMES = 8, 2_000, 600_000  # at most; the last two in all
_DETAIL = 0.3  # the weight of a window's departure from the mean of the windows


class Projection(nn.Module):
    """The encoder's learned layer, from the filters' shares to the observed nodes."""

    def __init__(self, width: int, observed: int) -> None:
        super().__init__()
        self.centre = nn.Buffer(torch.zeros(WINDOWS, width))
        self.gain = nn.Buffer(torch.ones(width))
        self.linear = nn.Linear(width, observed, bias=False)

    def standardise(self, shares: Tensor) -> None:
        shares = shares[torch.randperm(len(shares))[:_CHUNK]].to(self.centre)
        deviation = shares.mean(1).std(0, correction=0)
        self.centre.copy_(shares.mean(0))
        self.gain.copy_(1 / (deviation + 0.05 * deviation.mean() + 0.1) / len(deviation) ** 0.5)

    def forward(self, shares: Tensor) -> Tensor:
        windows = shares.to(self.centre).sub_(self.centre) @ (self.linear.weight * self.gain).T
        # A network does not score its first frame, so one of zeros goes in front.
        return pad(windows.mean(1, keepdim=True).lerp(windows, _DETAIL), (0, 0, 1, 0))


class SeriesClassifier(nn.Module):
    """See `diffnet.estimators.DiffusionClassifier`. Fitting draws on torch's global generator."""

    def __init__(
        self, features: int, classes: int, filters: int = 6144, hidden: int = 6, steps: int = 150
    ) -> None:
        super().__init__()
        if min(filters, hidden, steps) < 1:
            raise ValueError("filters, hidden and steps must each be at least 1")
        self.classes, self.hidden, self.steps = classes, hidden, steps
        self.grid, self.filters = Grid(features), RandomFilters(features, filters)
        self.head = self._untrained()
        self.inverse_temperature = nn.Buffer(torch.ones(()))

    def fit(self, series: Sequence[Series], labels: Tensor, folds: Sequence[Tensor]) -> Tensor:
        """Fit on all the series. Also fit without each fold of row numbers, to calibrate.

        Returns the logits that those fits gave their folds, before calibration.
        """
        self.grid.fit(series)
        gridded = [self.grid(one).x for one in series]
        self.filters.fit(gridded)
        room = min(_COPIED_SERIES // len(series), _COPIED_FRAMES // sum(map(len, gridded)))
        versions = [series] + [list(map(_altered, series)) for _ in range(min(_COPIES, room))]
        shares = torch.cat([chunk for version in versions for chunk in self._shares(version)])
        owners = torch.arange(len(series)).repeat(len(versions))

        def trained(without: Tensor) -> DeepClassifier:
            head, rows = self._untrained().to(self.grid.dt.device), ~torch.isin(owners, without)
            head.get_submodule("encoder").standardise(shares[: len(series)])  # type: ignore[operator]
            batches = (
                Examples(shares[batch.x], batch.targets)
                for batch in shuffled_batches(
                    Examples(rows.nonzero()[:, 0], labels[owners[rows]]), _BATCH
                )
            )
            # Steps for four more passes through a large set, whatever its size.
            steps = self.steps + round(self.steps * len(series) / 1200)
            fit(head, batches, steps, rate=0.003, layer_rate=0.01, weight_decay=0.0)
            return head

        held_out = [torch.empty(0, self.classes)]
        for fold in folds:
            head = trained(fold)
            with torch.no_grad():
                held_out += [_logits(head, shares[rows]) for rows in fold.split(_CHUNK)]
        logits, self.head = torch.cat(held_out), trained(owners[:0])
        weight = calibration_weights(logits[None], labels[torch.cat([owners[:0], *folds])])
        self.inverse_temperature.copy_(weight[0])
        return logits

    @torch.no_grad()
    def forward(self, series: Sequence[Series]) -> Tensor:
        """Logits `(series, classes)`, which `inverse_temperature` times are calibrated."""
        return torch.cat([_logits(self.head, shares) for shares in self._shares(series)])

    def _shares(self, series: Sequence[Series]) -> Iterator[Tensor]:
        for start in range(0, len(series), _CHUNK):
            yield self.filters([self.grid(one).x for one in series[start : start + _CHUNK]])

    def _untrained(self, frozen: bool = True) -> DeepClassifier:
        observed = min(max(self.classes, 16), 64)
        encoder = Projection(self.filters.width, observed)
        bank = clock_bank(
            self.classes, observed, self.hidden, duration=WINDOWS, paths=4, frozen=frozen
        )
        with torch.no_grad():  # no weight that the data did not ask for; classes far apart
            encoder.linear.weight.zero_()
            levels = nn.init.orthogonal_(torch.empty(self.classes, observed), gain=2)
            bank.networks.bias[:, self.hidden :] = levels
        return DeepClassifier(encoder, bank)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *arguments: Any) -> None:
        """A state from 0.2.0 has a clock that was learned, with noise for each of its nodes."""
        noise = state.get(f"{prefix}head.bank.networks.hidden_dispersion")
        if noise is not None and noise.shape[1] > 1:
            self.head = self._untrained(frozen=False).to(self.head.bank.centre).eval()
        super()._load_from_state_dict(state, prefix, *arguments)


def _logits(head: DeepClassifier, shares: Tensor) -> Tensor:
    return head(shares.to(head.bank.centre.device), paths=20).cpu()


def _altered(series: Series) -> Series:
    """With up to 5% cut from each end, and in half the cases up to half of its values lost."""
    head, tail, lost = torch.rand(3).tolist()
    frames = len(series.times)
    kept = slice(int(0.05 * head * frames), frames - int(0.05 * tail * frames))
    values = np.where(torch.rand(series.values.shape).numpy() < lost - 0.5, np.nan, series.values)
    return Series(values[kept], series.times[kept])
