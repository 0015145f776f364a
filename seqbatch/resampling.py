"""Linear interpolation between the frames of sequences."""

import torch
from torch import Tensor

from seqbatch.padding import frame_mask


def interpolate(x: Tensor, times: Tensor, wanted: Tensor, lengths: Tensor | None = None) -> Tensor:
    """Sequences at other times: linear between frames, and held before the first and past the last.

    Args:
        x: `(*batch, frames, *features)`.
        times: `(*batch, frames)`, never falling. Any measure of progress will do, such as the
            distance along a curve.
        wanted: `(*batch, count)`. The result is `(*batch, count, *features)`.
        lengths: `(*batch,)`, each at least 1.

    >>> interpolate(torch.tensor([0.0, 8.0]), torch.tensor([1.0, 3.0]), torch.tensor([1.5, 9.0]))
    tensor([2., 8.])
    """
    before, after, fraction = locate(times, wanted, lengths)
    rows, sequences = x.flatten(0, times.ndim - 1), times.shape[:-1]
    first = torch.arange(sequences.numel(), device=x.device).view(*sequences, 1) * times.shape[-1]
    fraction = fraction.to(x.dtype).view(*fraction.shape, *[1] * (x.ndim - times.ndim))
    start, end = (rows.index_select(0, (first + frame).flatten()) for frame in (before, after))
    shape = *before.shape, *rows.shape[1:]
    return start.view(shape).lerp(end.view(shape), fraction)


def locate(
    times: Tensor, wanted: Tensor, lengths: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """The frames before and after each wanted time, and its fraction of the way between them."""
    if lengths is not None:
        times = times.where(frame_mask(lengths, times.shape[-1]), torch.inf)
    after = torch.searchsorted(times.contiguous(), wanted.contiguous()).clamp(min=1)
    after = after.clamp(max=times.shape[-1] - 1 if lengths is None else lengths[..., None] - 1)
    before = (after - 1).clamp(min=0)
    start = times.gather(-1, before)
    span = times.gather(-1, after) - start
    return before, after, ((wanted - start) / span.where(span > 0, 1)).clamp(0, 1)
