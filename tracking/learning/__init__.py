"""Training a lip model from frames with known contours."""

from tracking.learning.examples import Examples, collect_examples
from tracking.learning.training import STEPS, train_lip_model

__all__ = ["STEPS", "Examples", "collect_examples", "train_lip_model"]
