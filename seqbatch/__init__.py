"""Padded batches of sequences: masks, checks and length buckets."""

from seqbatch.checks import check_finite, check_lengths
from seqbatch.padding import frame_mask, length_buckets, pad

__all__ = ["check_finite", "check_lengths", "frame_mask", "length_buckets", "pad"]
