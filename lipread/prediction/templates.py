"""How alike two takes are: the cosine of whitened features, along the best warp of time."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lipread.features.batches import ClipBatch
from lipread.features.projections import principal_axes

STEPS, _MOTION = 10, 0.5  # of a template, and the share of their time that movement measures
_BAND = 2  # steps by which two takes may be out of phase
_DIMENSIONS, _RIDGE = 160, 0.1


def views_of(batch: ClipBatch) -> Tensor:
    """`(views, STEPS, features)`. A take's template is their mean."""
    return batch.stepped(STEPS, _MOTION).float().nan_to_num()


def moments_of(templates: Tensor, deviations: Tensor) -> Sequence[Tensor]:
    """Sums for `whitening`, from templates and from some views' deviations from theirs."""
    frames, noise = templates.flatten(0, 1), deviations.flatten(0, 1)
    return frames.new_tensor(len(frames)), frames.sum(0), frames.T @ frames, noise.T @ noise


def whitening(count: Tensor, total: Tensor, square: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """A mean and a matrix. It knows no labels, so that it suits words that it has not seen.

    It quietens both what all words share and what augmentation changes.
    """
    spread = square - total.outer(total) / count
    values, vectors = principal_axes(sum(m / (m.trace() + 1e-20) for m in (spread, noise)))
    values, vectors = values[:_DIMENSIONS], vectors[:, :_DIMENSIONS]
    return total / count, vectors * (values + _RIDGE * values.mean() + 1e-20).rsqrt()


def similarities(first: Tensor, second: Tensor) -> Tensor:
    """From −1 to 1, for each pair of whitened templates: `(len(first), len(second))`."""
    first, second = (
        normalize(torch.cat([x, *torch.gradient(x, dim=1)], 2), dim=2) for x in (first, second)
    )
    # Dynamic time warping with symmetric steps, under which every path weighs the same.
    totals: dict[tuple[int, int], Tensor] = {(-1, -1): first.new_zeros(len(first), len(second))}
    for i in range(STEPS):
        for j in range(max(i - _BAND, 0), min(i + _BAND + 1, STEPS)):
            cosines = first[:, i] @ second[:, j].T
            moves = ((i - 1, j - 1), 2), ((i - 1, j), 1), ((i, j - 1), 1)
            ways = [totals[cell] + weight * cosines for cell, weight in moves if cell in totals]
            totals[i, j] = torch.stack(ways).amax(0)
    return totals[STEPS - 1, STEPS - 1] / (2 * STEPS)
