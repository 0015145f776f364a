"""The parts of the recursions that treat all frames at once, and so need no kernel."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from seqbatch import frame_mask


class Chains(NamedTuple):
    """M Markov chains of S states, each with B sequences of up to T frames. All are logarithms.

    A path z has the weight exp(initial[z₀] + Σ transition[zₜ₋₁, zₜ] + Σ emission[t, zₜ] +
    final[z_last]). Lengths are in range, and a NaN or +∞ emission makes the score NaN or +∞.
    """

    initial: Tensor  # (M, S)
    transition: Tensor  # (M, S, S)
    final: Tensor  # (M, S)
    emission: Tensor  # (M, B, T, S)
    lengths: Tensor  # (M, B)


def last_frames(frames: Tensor, lengths: Tensor) -> Tensor:
    """The last row of each sequence in `(..., T, S)`; its padding if it is empty."""
    if frames.shape[-2] == 0:
        return frames.sum(-2)
    last = (lengths - 1).clamp(min=0)[..., None, None]
    return frames.gather(-2, last.expand(*frames.shape[:-2], 1, frames.shape[-1])).squeeze(-2)


def evidence_of(
    c: Chains, dtype: torch.dtype, start: int = 0, stop: int | None = None
) -> tuple[Tensor, Tensor]:
    """Frames `start:stop` of the emissions, with `initial` and `final` folded in; −∞ in padding.

    Each frame is lowered until its best state has 0. Also returns the total taken off a sequence.
    """
    evidence = c.emission[:, :, start:stop].to(dtype, copy=True)
    left, frames = c.lengths - start, evidence.shape[2]
    if frames:
        ending = torch.where((left <= frames)[..., None], c.final[:, None].to(dtype), 0)[:, :, None]
        last = (left - 1).clamp(0, frames - 1)[..., None, None]
        evidence.scatter_add_(2, last.expand_as(ending), ending)
    if start == 0:
        evidence[:, :, :1] += c.initial[:, None, None]
    peak = evidence.masked_fill_(~frame_mask(left, frames)[..., None], -math.inf).amax(-1, True)
    peak.masked_fill_(peak == -math.inf, 0)
    return evidence.sub_(peak), peak.sum((2, 3))


def total_of(
    c: Chains, alpha: Tensor, offset: Tensor, combine: Callable[[Tensor, int], Tensor]
) -> Tensor:
    """A sequence's score, from a forward sweep over `evidence_of`."""
    total = combine(last_frames(alpha, c.lengths), -1) + offset
    return torch.where(c.lengths > 0, total, 0).to(c.emission.dtype)


def log_normalise(log_weights: Tensor) -> Tensor:
    """Log-probabilities over the last dimension. A row that is all −∞ stays so."""
    return log_weights.log_softmax(-1).nan_to_num_(nan=-math.inf, neginf=-math.inf)
