"""Training a lip model from pictures with known contours."""

from tracking.learning.descent import STEPS, Schedule
from tracking.learning.examples import Example, make_example
from tracking.learning.training import LipCorpus, train_finder, train_lips

__all__ = [
    "STEPS",
    "Example",
    "LipCorpus",
    "Schedule",
    "make_example",
    "train_finder",
    "train_lips",
]
