"""scikit-learn estimators for any time series, with nothing to tune."""

from diffnet.estimators.classifier import DiffusionClassifier
from diffnet.estimators.generative import DiffusionForecaster, DiffusionImputer, Interval

__all__ = ["DiffusionClassifier", "DiffusionForecaster", "DiffusionImputer", "Interval"]
