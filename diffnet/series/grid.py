"""Series in any units and with any gaps, standardised and evenly spaced."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

_LONG_GAP = 100  # steps


class Series(NamedTuple):
    values: np.ndarray  # (frames, features), float64; NaN is missing
    times: np.ndarray  # (frames,), increasing


class Gridded(NamedTuple):
    x: Tensor  # (points, features), interpolated across gaps
    known: Tensor  # (points, features): whether a value was given within half a step
    places: np.ndarray  # (frames,): where each frame lies, in points


class Grid(nn.Module):
    """Learns each feature's mean and deviation, and the time step."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.centre = nn.Buffer(torch.zeros(features, dtype=torch.float64))
        self.scale = nn.Buffer(torch.ones(features, dtype=torch.float64))
        self.dt = nn.Buffer(torch.ones((), dtype=torch.float64))

    def fit(self, series: Sequence[Series]) -> "Grid":
        values = np.ma.masked_invalid(np.concatenate([one.values for one in series]))
        self.centre.copy_(torch.from_numpy(values.mean(0).filled(0)))
        varies = (values.max(0) > values.min(0)).filled(False)
        self.scale.copy_(torch.from_numpy(np.where(varies, values.std(0).filled(1), 1)))
        intervals = np.concatenate([np.diff(one.times) for one in series])
        if len(intervals):
            # The short intervals are those with no frame dropped, unless frames come in bursts.
            quartile, median = np.quantile(intervals, [0.25, 0.5], method="lower")
            self.dt.fill_(max(intervals[intervals < 1.5 * quartile].mean(), median / 2))
        return self

    def forward(self, series: Series) -> Gridded:
        """The first and last frames lie on the grid. A feature with no value at all is zero."""
        values = (series.values - self.centre.cpu().numpy()) / self.scale.cpu().numpy()
        # A gap far longer than the data is shortened, or it would take all the memory.
        steps = (np.diff(series.times) / float(self.dt)).clip(max=max(_LONG_GAP, len(values)))
        places = np.concatenate([[0], steps.cumsum()])
        points = np.arange(round(places[-1]) + 1)
        places = (places * points[-1] / (places[-1] or 1)).round(6)
        x = np.zeros((len(points), values.shape[1]))
        known = np.zeros_like(x, bool)
        for feature, column in enumerate(values.T):
            if (given := ~np.isnan(column)).any():
                x[:, feature] = np.interp(points, places[given], column[given])
                known[places[given].round().astype(int), feature] = True
        return Gridded(torch.from_numpy(x), torch.from_numpy(known), places)
