"""A batch of sequences as the steps between their frames."""

from typing import NamedTuple

import torch
from torch import Tensor

from seqbatch import check_finite, check_lengths, frame_mask


class Step(NamedTuple):
    """Eq. 2 with a leak −κX: X' = decay · X + gain · (b + W s(X)) + spread · σ ε."""

    decay: Tensor  # e^(−κ Δt)
    gain: Tensor  # (1 − e^(−κ Δt)) / κ, which is Δt with no leak
    spread: Tensor  # √((1 − e^(−2κ Δt)) / 2κ), which is √Δt with no leak


def integrate(intervals: Tensor, leak: float) -> Step:
    """Integrate the leak exactly: an Euler step over a long gap would overshoot."""
    if not leak:
        return Step(torch.ones_like(intervals), intervals, intervals.sqrt())
    lost = -torch.expm1(-leak * intervals)
    return Step(1 - lost, lost / leak, (lost * (2 - lost) / (2 * leak)).sqrt())


class Sequences(NamedTuple):
    """A checked batch of at least one frame, whose padding is zero."""

    x: Tensor  # (..., batch, frames, observed)
    intervals: Tensor  # (..., batch or 1, frames − 1, 1): Δt, positive in the padding too
    lengths: Tensor | None  # (..., batch)
    taken: Tensor | None  # (..., batch, frames − 1, 1): which steps are not padding

    def total(self, values: Tensor) -> Tensor:
        """Sum `(..., batch, frames − 1, any)` over each sequence's own steps."""
        return (values if self.taken is None else values * self.taken).sum((-2, -1))


def as_sequences(x: Tensor, lengths: Tensor | None, times: Tensor | None, dt: float) -> Sequences:
    """Check a batch. With no `times`, its frames are `dt` apart."""
    batch, frames = x.shape[-3:-1]
    taken = None
    if lengths is not None:
        lengths = torch.as_tensor(lengths, device=x.device)
        check_lengths(lengths, batch, frames)
        lengths = lengths.long()
    if times is not None:
        times = as_times(times)
        if times.shape[-2:] not in ((frames,), (1, frames), (batch, frames)):
            raise ValueError(
                f"times of shape {tuple(times.shape)} do not fit {batch} × {frames} frames"
            )
    if frames == 0:
        x, frames, times = x.new_zeros(*x.shape[:-2], 1, x.shape[-1]), 1, None
        lengths = torch.zeros(batch, dtype=torch.int64, device=x.device)
    if lengths is not None:
        present = frame_mask(lengths, frames)[..., None]
        x, taken = torch.where(present, x, 0), present[..., 1:, :]
    check_finite(x)
    if times is None:
        return Sequences(x, x.new_full((1, frames - 1, 1), dt), lengths, taken)
    return Sequences(x, intervals_of(times, x, taken), lengths, taken)


def as_times(times: Tensor) -> Tensor:
    """Lists and arrays will do too. They become float64, which keeps a clock's digits."""
    return times if torch.is_tensor(times) else torch.as_tensor(times, dtype=torch.float64)


def intervals_of(times: Tensor, like: Tensor, taken: Tensor | None = None) -> Tensor:
    """Δt as `(..., batch or 1, frames − 1, 1)`, with the dtype and device of `like`."""
    # Subtract before casting: float32 cannot tell apart two frames of a clock near 1.7e9 s.
    intervals = torch.atleast_2d(as_times(times).detach()).diff()[..., None].to(like)
    if taken is not None:
        intervals = torch.where(taken, intervals, 1)
    if not torch.compiler.is_compiling():
        wrong = ~((intervals > 0) & intervals.isfinite())
        if wrong.any():
            *_, sequence, step, _ = wrong.nonzero()[0].tolist()
            raise ValueError(
                f"times must increase, and in sequence {sequence} they do not at frame {step + 1} "
                f"(as {as_times(times).dtype})"
            )
    return intervals


def scaled_moves(data: Sequences, step: Step, sigma: Tensor) -> Tensor:
    """(O' − decay · O) / (spread · σ) for each step, and zero in the padding."""
    before, after = data.x[..., :-1, :], data.x[..., 1:, :]
    moves = torch.addcmul(after, step.decay, before, value=-1)
    scale = (step.spread * sigma[..., None, None, :]).reciprocal()
    if data.taken is not None:
        scale = scale * data.taken
    return moves.mul_(scale) if scale.ndim == 3 and not scale.requires_grad else moves * scale
