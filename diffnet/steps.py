"""A batch of sequences as the steps between their frames."""

from typing import NamedTuple

import torch
from torch import Tensor

from seqbatch import check_finite, check_lengths, frame_mask
from seqbatch.checks import converted, may_wait


class Step(NamedTuple):
    """Eq. 2 with a leak −κX: X' = decay · X + gain · (b + W s(X)) + spread · σ ε."""

    decay: Tensor  # e^(−κ Δt)
    gain: Tensor  # (1 − e^(−κ Δt)) / κ, which is Δt with no leak
    spread: Tensor  # √((1 − e^(−2κ Δt)) / 2κ), which is √Δt with no leak


def integrate(intervals: Tensor, leak: float) -> Step:
    """Integrate the leak exactly: an Euler step over a long gap would overshoot."""
    if not leak:
        return Step(torch.ones_like(intervals), intervals, intervals.sqrt())
    # 1 − e^(−κ Δt) from tanh keeps a short step's digits as `expm1` does, in a fifth of the time.
    half = torch.tanh(leak / 2 * intervals)
    lost = 2 * half / (1 + half)
    return Step(1 - lost, lost / leak, (lost * (2 - lost) / (2 * leak)).sqrt())


class Sequences(NamedTuple):
    """A batch of at least one frame."""

    x: Tensor  # (..., batch, frames, observed); its padding holds anything until it is `cleared`
    intervals: Tensor  # (..., batch or 1, frames − 1, 1): Δt, positive in the padding too
    lengths: Tensor | None  # (..., batch)
    taken: Tensor | None  # (..., batch, frames − 1, 1): which steps are not padding

    def cleared(self) -> "Sequences":
        """With zeros in the padding of `x`."""
        return self._replace(x=self._zero_padded(self.x))

    def first_frames(self) -> Tensor:
        """`(..., batch, 1, observed)`, and zero for a sequence that has none."""
        return self._zero_padded(self.x[..., :1, :])

    def _zero_padded(self, x: Tensor) -> Tensor:
        if self.lengths is None:
            return x
        return torch.where(frame_mask(self.lengths, x.shape[-2])[..., None], x, 0)

    def masked(self, values: Tensor) -> Tensor:
        """`(..., batch, frames − 1, any)` with zeros in the padding."""
        return values if self.taken is None else values * self.taken

    def total(self, values: Tensor) -> Tensor:
        """The sum of `masked` for each sequence."""
        return self.masked(values).sum((-2, -1))

    def counts(self) -> Tensor:
        """The steps of each sequence, `(..., batch or 1)`."""
        if self.taken is None:
            return torch.full((1,), self.intervals.shape[-2], device=self.x.device)
        return self.taken.sum((-2, -1))

    def begun(self) -> Tensor | bool:
        """Which sequences have a first frame."""
        return self.lengths is None or self.lengths > 0

    def well_formed(self) -> Tensor:
        """Which sequences have a finite first frame, increasing times and a possible length."""
        valid = self.first_frames().sum((-2, -1)).isfinite()
        valid = valid & _possible(self.intervals).all((-2, -1))
        if self.lengths is None:
            return valid
        return valid & (self.lengths >= 0) & (self.lengths <= self.x.shape[-2])


def as_sequences(x: Tensor, lengths: Tensor | None, times: Tensor | None, dt: float) -> Sequences:
    """Check a batch, and clear its padding. With no `times`, its frames are `dt` apart."""
    x, lengths, times = as_tensors(x, lengths, times)
    if lengths is not None:
        check_lengths(lengths, *x.shape[-3:-1])
    data = unchecked(x, lengths, times, dt).cleared()
    check_finite(data.x)
    if times is not None:
        _check_intervals(data.intervals, times)
    return data


def as_tensors(
    x: Tensor, lengths: Tensor | None, times: Tensor | None
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Check only a batch's shapes, which needs no wait for the device."""
    batch, frames = x.shape[-3:-1]
    if lengths is not None:
        lengths = moved(converted(lengths, "lengths"), x.device)
        if lengths.is_floating_point() or lengths.shape[-1:] != (batch,) or not frames:
            check_lengths(lengths, batch, frames)
    if times is not None:
        times = as_times(times)
        if times.shape[-2:] not in ((frames,), (1, frames), (batch, frames)):
            raise ValueError(
                f"times of shape {tuple(times.shape)} do not fit {batch} × {frames} frames"
            )
    if frames == 0:
        lengths = torch.zeros(batch, dtype=torch.int64, device=x.device)
        return x.new_zeros(*x.shape[:-2], 1, x.shape[-1]), lengths, None
    return x, lengths, times


def unchecked(x: Tensor, lengths: Tensor | None, times: Tensor | None, dt: float) -> Sequences:
    """`as_sequences` with no check, and no pass over `x`."""
    frames, taken = x.shape[-2], None
    if lengths is not None:
        lengths = lengths.long()
        taken = frame_mask(lengths, frames)[..., 1:, None]
    intervals = x.new_full((1, frames - 1, 1), dt) if times is None else _differences(times, x)
    if times is not None and taken is not None:
        intervals = torch.where(taken, intervals, 1)
    return Sequences(x, intervals, lengths, taken)


def as_times(times: Tensor) -> Tensor:
    """Lists and arrays will do too. They become float64, which keeps a clock's digits."""
    return times if torch.is_tensor(times) else converted(times, "times", dtype=torch.float64)


def intervals_of(times: Tensor, like: Tensor) -> Tensor:
    """Δt as `(..., batch or 1, frames − 1, 1)`, with the dtype and device of `like`."""
    intervals = _differences(times := as_times(times), like)
    _check_intervals(intervals, times)
    return intervals


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    """A blocking copy to a GPU would wait for all the work before it."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def _differences(times: Tensor, like: Tensor) -> Tensor:
    # Subtract before casting: float32 cannot tell apart two frames of a clock near 1.7e9 s.
    return moved(torch.atleast_2d(times.detach()).diff()[..., None].to(like.dtype), like.device)


def _possible(intervals: Tensor) -> Tensor:
    return (intervals > 0) & (intervals < torch.inf)


def _check_intervals(intervals: Tensor, times: Tensor) -> None:
    if may_wait(intervals) and (wrong := ~_possible(intervals)).any():
        *_, sequence, step, _ = wrong.nonzero()[0].tolist()
        raise ValueError(
            f"times must increase, and in sequence {sequence} they do not at frame {step + 1} "
            f"(as {times.dtype})"
        )
