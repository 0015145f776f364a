"""Padded batches of sequences: masks, checks, length buckets and resampling."""

from seqbatch.checks import check_finite, check_lengths
from seqbatch.padding import frame_mask, length_buckets, pad
from seqbatch.reiterable import Reiterable
from seqbatch.resampling import interpolate

__all__ = [
    "Reiterable",
    "check_finite",
    "check_lengths",
    "frame_mask",
    "interpolate",
    "length_buckets",
    "pad",
]
