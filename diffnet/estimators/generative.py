"""Forecasting and imputing, with one model of how a series goes on."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy.special import ndtri
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from torch import Tensor
from torch.nn import functional

from diffnet.estimators.base import SeriesEstimator, is_table
from diffnet.series.grid import Grid, Gridded
from diffnet.series.kalman import kalman_filter, smooth
from diffnet.series.memory import MemoryNetwork
from seqbatch import interpolate, length_buckets, pad

_MAX_ORDER, _MEMORY_NODES = 32, 96
_SERIES_FOR_A_CLOCK = 8  # with fewer, what they share at their start may be chance
_CLEARANCE = 8  # frames
_BATCH_NUMBERS = 1 << 23


class Interval(NamedTuple):
    lower: Any
    upper: Any


class GenerativeEstimator(SeriesEstimator):
    """Fits a `MemoryNetwork`.

    `X` is `(series, frames, features)`, a list of `(frames, features)`, or one such series. NaN is
    missing. `times` has each series' timestamps, or one row of them for all.

    Args:
        order: The hidden nodes that remember each feature. By default from 3 to 32, for 96 in all.
        rounds: Of stochastic EM, if values are missing.
        random_state: A seed, as elsewhere in scikit-learn.

    Attributes:
        dt_: The time step, in the units of `times`.
        network_: The `MemoryNetwork`, which sees standardised values.
    """

    def __init__(self, order: int | None = None, rounds: int = 8, random_state: Any = None) -> None:
        self.order, self.rounds, self.random_state = order, rounds, random_state

    def fit(self, X: Any, y: Any = None, times: Any = None) -> Self:
        if self.rounds < 0 or (self.order is not None and self.order < 1):
            raise ValueError("order must be at least 1, and rounds at least 0")
        series = self._series(X, times, reset=True)
        grid = Grid(self.n_channels_).fit(series)
        points = [one for one in map(grid, series) if len(one.x) > 1]
        if not any(one.known.any(1).sum() > 1 for one in points):
            raise ValueError("no series has values in two frames: 1 sample cannot show a change")
        longest, width = max(len(one.x) for one in points), self.n_channels_
        order = self.order or min(_MAX_ORDER, max(3, _MEMORY_NODES // width), longest)
        clock, whole = len(points) >= _SERIES_FOR_A_CLOCK, [one.x for one in points]
        unknown = [row for row, one in enumerate(points) if not one.known.all()]
        with self._fitting():
            net = MemoryNetwork(width, int(order), clock)
            # EM would be slow to unlearn the straight lines that first fill the gaps.
            net.fit(whole, _clear_steps((one.known for one in points), clock))
            for _ in range(self.rounds if unknown else 0):
                for rows, x, known in _batches(net, [points[row] for row in unknown]):
                    draws = smooth(net, x, known, torch.randn_like(x)).draw
                    for row, draw in zip(rows, draws, strict=True):
                        whole[unknown[row]] = draw[: len(whole[unknown[row]])]
                net.fit(whole, _clear_steps(map(torch.ones_like, whole), clock))
        self.grid_, self.network_, self.dt_ = grid, net, float(grid.dt)
        return self

    def score(self, X: Any, y: Any = None, times: Any = None) -> float:
        """The mean log-density of the values, each given those before, in the units of `X`."""
        points = self._gridded(X, times)
        total = sum(
            float(update.log_prob.sum())
            for _, x, known in _batches(self.network_, points)
            for update in kalman_filter(self.network_, x, known)
        )
        counts = torch.cat([one.known for one in points]).sum(0)
        return float((total - (counts * self.grid_.scale.log()).sum()) / counts.sum())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def _of_table(self, table: np.ndarray) -> list[np.ndarray]:
        return [table]

    def _gridded(self, X: Any, times: Any) -> list[Gridded]:
        return [self.grid_(one) for one in self._series(X, times)]

    def _quantiles(self, mean: Tensor, deviation: Tensor, coverage: float) -> Tensor:
        """The interval's lower end, middle and upper end, along a new last dimension."""
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must be between 0 and 1, not {coverage}")
        reach = ndtri((1 + coverage) / 2) * deviation
        ends = torch.stack([mean - reach, mean, mean + reach], -1)
        return ends * self.grid_.scale[:, None] + self.grid_.centre[:, None]


class DiffusionForecaster(GenerativeEstimator):
    """Continues series. See `GenerativeEstimator` for the arguments.

    Example:
        >>> wave = np.sin(np.arange(100) / 3)[:, None]
        >>> future = DiffusionForecaster(random_state=0).fit(wave[:90]).predict(wave[:90], ahead=10)
        >>> np.allclose(future, wave[90:], atol=0.05)
        True
    """

    def predict(self, X: Any, times: Any = None, *, ahead: int = 1) -> np.ndarray:
        """The frames after each series' last, `dt_` apart: `(series, ahead, features)`.

        For a single series it is `(ahead, features)`.
        """
        return self._forecast(X, times, ahead, 0.5)[..., 1]

    def predict_interval(
        self, X: Any, times: Any = None, *, ahead: int = 1, coverage: float = 0.9
    ) -> Interval:
        """Bounds, shaped like `predict`'s result, that hold each value with this probability."""
        ends = self._forecast(X, times, ahead, coverage)
        return Interval(ends[..., 0], ends[..., 2])

    def _forecast(self, X: Any, times: Any, ahead: int, coverage: float) -> np.ndarray:
        if ahead < 1:
            raise ValueError(f"ahead must be at least 1, not {ahead}")
        points, ends = self._gridded(X, times), {}
        for rows, x, known in _batches(self.network_, points, ahead):
            moments = [
                (u.filtered[..., 0], u.covariance[..., -x.shape[2] :].diagonal(0, 1, 2).clone())
                for u in kalman_filter(self.network_, x, known)
            ]
            means, variances = (torch.stack(parts, 1) for parts in zip(*moments, strict=True))
            for row, mean, variance in zip(rows, means, variances, strict=True):
                future = slice(len(points[row].x), len(points[row].x) + ahead)
                ends[row] = self._quantiles(mean[future], variance[future].sqrt(), coverage)
        result = torch.stack([ends[row] for row in range(len(points))]).numpy()
        return result[0] if is_table(X) else result


class DiffusionImputer(OneToOneFeatureMixin, TransformerMixin, GenerativeEstimator):
    """Fills each NaN from the values on both sides. See `GenerativeEstimator` for the arguments.

    Example:
        >>> wave = np.sin(np.arange(100) / 3)[:, None]
        >>> gapped = np.where(np.arange(100)[:, None] // 8 == 6, np.nan, wave)
        >>> np.allclose(DiffusionImputer(random_state=0).fit_transform(gapped), wave, atol=0.1)
        True
    """

    def transform(self, X: Any, times: Any = None) -> Any:
        """Shaped like `X`, whose values it keeps."""
        return self._filled(X, times, 0.5)[1]

    def fit_transform(self, X: Any, y: Any = None, times: Any = None) -> Any:
        return self.fit(X, times=times).transform(X, times)

    def transform_interval(self, X: Any, times: Any = None, *, coverage: float = 0.9) -> Interval:
        """Bounds, shaped like `X`, that hold each missing value with this probability."""
        return Interval(*self._filled(X, times, coverage)[::2])

    def _filled(self, X: Any, times: Any, coverage: float) -> list[Any]:
        series = self._series(X, times)
        points, ends = [self.grid_(one) for one in series], {}
        for rows, x, known in _batches(self.network_, points):
            means, deviations, _ = smooth(self.network_, x, known)
            grid = torch.arange(x.shape[1]).to(x)
            for row, own in zip(rows, self._quantiles(means, deviations, coverage), strict=True):
                filled = interpolate(own, grid, torch.from_numpy(points[row].places)).numpy()
                given = series[row].values[..., None]
                ends[row] = np.where(np.isnan(given), filled, given)
        parts = [[ends[row][..., end] for row in range(len(series))] for end in range(3)]
        if is_table(X):
            return [part[0] for part in parts]
        return [np.stack(part) for part in parts] if getattr(X, "ndim", 1) == 3 else parts


def _clear_steps(known: Iterable[Tensor], clock: bool) -> Tensor:
    """The steps that have no gap in their recent past, unless most have.

    What precedes a series is a gap too, unless a `clock` can make up for it.
    """
    frames = (functional.pad(own.all(1), (_CLEARANCE - 1, 0), value=clock) for own in known)
    clear = torch.cat([own.unfold(0, _CLEARANCE + 1, 1).all(1) for own in frames])
    return clear | (clear.double().mean() < 0.5)


def _batches(
    net: MemoryNetwork, points: Sequence[Gridded], ahead: int = 0
) -> Iterator[tuple[list[int], Tensor, Tensor]]:
    """Row numbers, values and what is known of them. Padding is simply not known."""
    nodes, lengths = net.hidden + net.observed, torch.tensor([len(one.x) for one in points])
    # The smoother keeps some nodes × observed matrices for each frame, and works on nodes × nodes.
    sizes = (lengths + ahead) * net.observed + 32 * nodes
    for rows in length_buckets(sizes, _BATCH_NUMBERS // nodes):
        x, known = (pad(parts)[0] for parts in zip(*(points[row][:2] for row in rows), strict=True))
        room = 0, 0, 0, ahead
        yield rows.tolist(), functional.pad(x, room), functional.pad(known, room)
