"""Sequences of different lengths in one tensor."""

from collections.abc import Sequence

import torch
from jaxtyping import Bool, Integer
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


def pad(sequences: Sequence[Tensor]) -> tuple[Tensor, Integer[Tensor, " batch"]]:
    """Stack `(frames, ...)` tensors into `(batch, frames, ...)`, and return it with the lengths."""
    padded = pad_sequence(list(sequences), batch_first=True)
    return padded, torch.tensor([len(sequence) for sequence in sequences], device=padded.device)


def frame_mask(lengths: Integer[Tensor, "*batch"], frames: int) -> Bool[Tensor, "*batch frames"]:
    """True at the frames that belong to each sequence, False at its padding."""
    return torch.arange(frames, device=lengths.device) < lengths[..., None]


def length_buckets(lengths: Integer[Tensor, " batch"], max_frames: int) -> list[Tensor]:
    """Group the indices of sequences of like length, so that little of a batch is padding.

    A group holds at most `max_frames` frames once padded, unless it is a single sequence.
    """
    ordered, order = lengths.sort(descending=True, stable=True)
    buckets, start = [], 0
    while start < len(order):
        size = max(1, max_frames // max(1, int(ordered[start])))
        buckets.append(order[start : start + size])
        start += size
    return buckets
