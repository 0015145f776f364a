"""Random dilated filters, pooled over a few windows: the fixed layer of the classifier's encoder.

As in Dempster and others' MiniRocket, a feature is the share of frames at which a filter exceeds
its threshold. Here the filters see levels as well as shapes, and the windows keep the order.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from seqbatch.kernels.lanewise import accumulate, broadcast, where_greater
from seqbatch.kernels.simd import LANES, load, zero_like
from seqbatch.kernels.threads import inline, kernel, run_in_chunks

WINDOWS = 8
_TAPS = 9
_MIXED = 9  # the most features in a mixture


class RandomFilters(nn.Module):
    """From series on even grids to `(series, WINDOWS, width)` shares in 255ths, on the CPU.

    The 16 filters of a group share a dilation and a random mixture of features.
    A third of the filters sum to zero, and a third see differences. Half see a moving average as
    wide as their dilation. Half are dilated in proportion to each series' length.
    """

    def __init__(self, features: int, count: int) -> None:
        super().__init__()
        groups = -(-count // LANES)
        self.width = groups * LANES
        self.mixtures = nn.Buffer(torch.zeros(groups, features))
        self.weights = nn.Buffer(torch.zeros(groups, _TAPS, LANES))
        self.thresholds = nn.Buffer(torch.zeros(groups, LANES))
        # Each group's dilation: in frames, and for each frame of the series.
        self.dilations = nn.Buffer(torch.zeros(groups, 2))

    def fit(self, series: Sequence[Tensor]) -> None:
        """Draw the filters. Each one's threshold is its response at a random place in the data."""
        groups, features = self.mixtures.shape
        sizes = (min(features, _MIXED) ** torch.rand(groups, 1)).round()
        chosen = torch.rand(groups, features).argsort(1) < sizes
        self.mixtures.copy_(torch.randn(groups, features).sign() * chosen / sizes.sqrt())
        self.weights.normal_()
        self.weights[1::3] -= self.weights[1::3].mean(1, keepdim=True)

        typical = float(np.median([len(x) for x in series]))
        dilations = max(1, (typical - 1) / (_TAPS - 1)) ** torch.linspace(0, 1, groups)
        relative = torch.arange(groups) // 2 % 2
        self.dilations.copy_(
            torch.stack([1 - relative, relative / typical], 1) * dilations[:, None]
        )

        places = torch.rand(groups, LANES, 2, dtype=torch.float64).numpy()
        responses = _responses(*_packed(series), *self._arrays()[:3], places)
        # Off the response itself, or rounding would decide on which side a constant stretch falls.
        self.thresholds.copy_(torch.from_numpy(responses) + 1e-3 * torch.randn(groups, LANES))

    def forward(self, series: Sequence[Tensor]) -> Tensor:
        x, ends = _packed(series)
        shares = np.empty((len(series), WINDOWS, len(self.weights), LANES), np.uint8)
        run_in_chunks(_pool, len(series), x.shape[1] * self.width, x, ends, *self._arrays(), shares)
        return torch.from_numpy(shares).flatten(2)

    def _arrays(self) -> list[np.ndarray]:
        parts = self.mixtures, self.dilations, self.weights, self.thresholds
        return [part.float().cpu().numpy() for part in parts]


def _packed(series: Sequence[Tensor]) -> tuple[np.ndarray, np.ndarray]:
    """`(features, all frames)`, and where each series starts and ends in it."""
    x = torch.cat([x.T for x in series], 1).float().cpu().contiguous()
    return x.numpy(), np.cumsum([0] + [len(x) for x in series])


@inline
def _signal(
    x: np.ndarray, start: int, frames: int, group: int, mixtures: np.ndarray, dilations: np.ndarray
) -> tuple[np.ndarray, int]:
    """What a group's filters see of a series, with zeros around it, and their dilation."""
    dilation = max(1, int(dilations[group, 0] + dilations[group, 1] * frames + 1e-3))
    sums = np.zeros(frames + 1)
    for feature in range(len(x)):
        if mixtures[group, feature]:
            for t in range(frames):
                sums[t + 1] += mixtures[group, feature] * x[feature, start + t]
    for t in range(frames):
        sums[t + 1] += sums[t]
    width = dilation if group % 2 else 1
    signal, before = np.zeros(frames + (_TAPS - 1) * dilation, np.float32), 0.0
    for t in range(frames):
        low, high = max(0, t - width // 2), min(frames, t + (width + 1) // 2)
        mean = (sums[high] - sums[low]) / (high - low)
        difference = (mean - before) * width if t else 0.0
        signal[t + _TAPS // 2 * dilation] = difference if group % 3 == 2 else mean
        before = mean
    return signal, dilation


@kernel
def _responses(
    x: np.ndarray, ends: np.ndarray, mixtures: np.ndarray, dilations: np.ndarray,
    weights: np.ndarray, places: np.ndarray,
) -> np.ndarray:  # fmt: skip
    responses = np.zeros(places.shape[:2])
    for group in range(len(weights)):
        for member in range(LANES):
            series = int(places[group, member, 0] * (len(ends) - 1))
            frames = ends[series + 1] - ends[series]
            signal, dilation = _signal(x, ends[series], frames, group, mixtures, dilations)
            t = int(places[group, member, 1] * frames)
            for tap in range(_TAPS):
                responses[group, member] += weights[group, tap, member] * signal[t + tap * dilation]
    return responses


@kernel
def _pool(
    first: int, stop: int, x: np.ndarray, ends: np.ndarray, mixtures: np.ndarray,
    dilations: np.ndarray, weights: np.ndarray, thresholds: np.ndarray, shares: np.ndarray,
) -> None:  # fmt: skip
    """The windows are triangles that overlap by half, with peaks from end to end."""
    counts, totals = np.empty((WINDOWS, LANES), np.float32), np.empty(WINDOWS)
    for series in range(first, stop):
        frames = ends[series + 1] - ends[series]
        places = max(frames, 2 * WINDOWS)  # so that no window of a short series is empty
        spacing = (WINDOWS - 1) / places
        for group in range(len(weights)):
            signal, dilation = _signal(x, ends[series], frames, group, mixtures, dilations)
            counts[:], totals[:] = 0, 0
            for window in range(WINDOWS - 1):  # from its peak to the next one's
                both = later = zero_like(counts)
                for place in range(int(window / spacing + 0.5), int((window + 1) / spacing + 0.5)):
                    late = (place + 0.5) * spacing - window
                    t = place if places == frames else (2 * place + 1) * frames // (2 * places)
                    response = zero_like(counts)
                    for tap in range(_TAPS):
                        value = broadcast(signal, (t + tap * dilation,))
                        response = response + load(weights, (group, tap, 0)) * value
                    above = where_greater(response, load(thresholds, (group, 0)), 1, 0)
                    both, later = both + above, later + above * late
                    totals[window] += 1 - late
                    totals[window + 1] += late
                accumulate(counts, (window, 0), both - later)
                accumulate(counts, (window + 1, 0), later)
            for window in range(WINDOWS):
                unit = 255 / totals[window]
                for member in range(LANES):
                    shares[series, window, group, member] = counts[window, member] * unit + 0.5
