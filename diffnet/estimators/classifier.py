"""Classifying time series."""

from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from diffnet.estimators.base import SeriesEstimator
from diffnet.series.calibration import held_out_folds
from diffnet.series.classifier import SeriesClassifier
from diffnet.series.grid import Series

_CHANCE_GAP = 3  # more missing frames than this at the end of a series are padding


class DiffusionClassifier(ClassifierMixin, SeriesEstimator):
    """An encoder in front of one diffusion network for each class, fitted on the class posterior.

    `X` is `(series, frames, features)`, `(series, frames)`, or a list of `(frames, features)`.
    NaN is missing. `times` has each series' timestamps, or one row of them for all.

    Args:
        filters: The number of random filters in the encoder.
        hidden: The number of hidden nodes in each network.
        steps: Of gradient descent on a small set. Every 1,200 series add as many again.
        random_state: A seed, as elsewhere in scikit-learn.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        model_: The torch module. Its networks are `model_.head.bank`.

    Example:
        >>> waves = np.sin(np.arange(40) * np.linspace(0.3, 0.9, 12)[:, None])
        >>> model = DiffusionClassifier(filters=256, steps=20, random_state=0)
        >>> model.fit(waves, 6 * ["slow"] + 6 * ["fast"]).predict(waves[[0, -1]]).tolist()
        ['slow', 'fast']
    """

    __metadata_request__fit: ClassVar = {"times": True}
    __metadata_request__predict = __metadata_request__predict_proba = __metadata_request__fit
    __metadata_request__score = __metadata_request__fit

    def __init__(
        self, filters: int = 6144, hidden: int = 6, steps: int = 150, random_state: Any = None
    ) -> None:
        self.filters, self.hidden, self.steps = filters, hidden, steps
        self.random_state = random_state

    def fit(self, X: Any, y: Any, times: Any = None) -> "DiffusionClassifier":
        series, y = self._unpadded(X, times, reset=True), column_or_1d(y, warn=True)
        if len(y) != len(series):
            raise ValueError(f"there are {len(series)} series but {len(y)} labels")
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        classes, numbers = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("y holds one class, and a classifier needs at least two")
        labels, sizes = torch.from_numpy(numbers), (self.filters, self.hidden, self.steps)
        with self._fitting():
            model = SeriesClassifier(self.n_channels_, len(classes), *map(int, sizes))
            model.fit(series, labels, held_out_folds(labels))
        self.classes_, self.model_ = classes, model
        return self

    def predict_proba(self, X: Any, times: Any = None) -> np.ndarray:
        """`(series, classes)`, calibrated on held-out folds of the training series."""
        series = self._unpadded(X, times)
        return (self.model_(series).double() * self.model_.inverse_temperature).softmax(1).numpy()

    def predict(self, X: Any, times: Any = None) -> np.ndarray:
        likeliest = self.predict_proba(X, times).argmax(1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None, times: Any = None) -> float:
        """The accuracy."""
        return accuracy_score(y, self.predict(X, times), sample_weight=sample_weight)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _of_table(self, table: np.ndarray) -> list[np.ndarray]:
        return list(table[..., None])

    def _unpadded(self, X: Any, times: Any, reset: bool = False) -> list[Series]:
        result = []
        for values, clock in self._series(X, times, reset):
            gap = np.isnan(values).all(1)[::-1].argmin()
            frames = len(values) - gap * (gap > _CHANCE_GAP)
            result.append(Series(values[:frames], clock[:frames]))
        return result
