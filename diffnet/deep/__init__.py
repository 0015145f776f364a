"""Diffusion networks behind a learned encoder, fitted on the class posterior through eq. 15."""

from diffnet.clock import clock_bank
from diffnet.deep.classifier import DeepClassifier, SequenceEncoder
from diffnet.deep.examples import Examples, mixup, shuffled_batches
from diffnet.deep.training import fit

__all__ = [
    "DeepClassifier",
    "Examples",
    "SequenceEncoder",
    "clock_bank",
    "fit",
    "mixup",
    "shuffled_batches",
]
