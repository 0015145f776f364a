"""What the estimators share: reading their input, and seeding."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from diffnet.series.grid import Series
from seqbatch.kernels.thread_pool import one_thread

_NUMBERS: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}
_GENERATOR = Lock()  # torch's global one, which fits in several threads would share


class SeriesEstimator(BaseEstimator):
    """Takes `(series, frames, features)`, a list of series, or a table that `_of_table` reads."""

    random_state: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def _of_table(self, table: np.ndarray) -> list[np.ndarray]:
        raise NotImplementedError

    def _series(self, X: Any, times: Any, reset: bool = False) -> list[Series]:
        if not reset:
            check_is_fitted(self)
        if is_table(X):
            values = self._of_table(validate_data(self, X, reset=reset, **_NUMBERS))
        else:
            values = [_frames(one, number) for number, one in enumerate(X)]
        if not values:
            raise ValueError("X holds no series")
        if reset:
            self.n_channels_, self.timed_ = values[0].shape[1], times is not None
        for number, one in enumerate(values):
            if one.shape[1] != self.n_channels_:
                raise ValueError(
                    f"series {number} has {one.shape[1]} features, not {self.n_channels_}: "
                    "a series is (frames, features)"
                )
        return list(map(Series, values, self._times(times, values)))

    def _times(self, times: Any, values: list[np.ndarray]) -> list[np.ndarray]:
        if times is None:
            if self.timed_:
                raise ValueError(
                    "this estimator was fitted with times, so it needs them here too; in model "
                    "selection, turn on scikit-learn's enable_metadata_routing"
                )
            return [np.arange(len(one), dtype=np.float64) for one in values]
        times = times if isinstance(times, list | tuple) else np.asarray(times)
        if len(times) and not np.ndim(times[0]):  # the same for every series
            times = [times] * len(values)
        if len(times) != len(values):
            raise ValueError(f"there are {len(values)} series but times for {len(times)}")
        result = [_clock(own, len(values[number]), number) for number, own in enumerate(times)]
        if not self.timed_ and any((np.diff(own) % 1).any() for own in result):
            raise ValueError("this estimator was fitted without times, so times must count frames")
        return result

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Seeded, and on one thread. It leaves the caller's generator and threads as they were.

        A fit is thousands of small operations. On a busy machine, threads wait for each other at
        every one, which takes many times longer than the work.
        """
        with _GENERATOR, torch.random.fork_rng(devices=[]), one_thread():
            seed = check_random_state(self.random_state).randint(2**31)
            torch.default_generator.manual_seed(int(seed))
            yield


def is_table(X: Any) -> bool:
    """Whether `X` is anything but a collection of series. A list of arrays is never a table."""
    if isinstance(X, list | tuple):
        rows = all(isinstance(row, list | tuple) and row and np.isscalar(row[0]) for row in X)
        return bool(X) and (np.isscalar(X[0]) or (rows and len(set(map(len, X))) == 1))
    ragged = getattr(X, "ndim", 0) == 1 and getattr(X, "dtype", None) == np.dtype(object)
    return getattr(X, "ndim", 0) != 3 and not ragged


def _frames(series: Any, number: int) -> np.ndarray:
    try:
        values = check_array(series, ensure_2d=False, **_NUMBERS)
    except (ValueError, TypeError) as error:
        raise ValueError(f"series {number}: {str(error).splitlines()[0]}") from None
    return values.reshape(len(values), -1)


def _clock(times: Any, frames: int, number: int) -> np.ndarray:
    """From 0, and in seconds if they are dates."""
    times = np.asarray(times)
    if times.shape != (frames,):
        raise ValueError(f"series {number} has {frames} frames but times of shape {times.shape}")
    times = times - times[0]
    if times.dtype.kind == "m" or hasattr(times[0], "total_seconds"):
        times = times.astype("timedelta64[ns]") / np.timedelta64(1, "s")
    times = times.astype(np.float64)
    if not (np.isfinite(times).all() and (np.diff(times) > 0).all()):
        raise ValueError(f"times must be finite and increase, and in series {number} they do not")
    return times
