"""How alike two takes are: the cosine of whitened features, along the best warp of time."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from lipread.features.batches import ClipBatch
from lipread.features.projections import principal_axes

STEPS, _MOTION = 10, 0.5  # of a template, and the share of their time that movement measures
_BAND = 3  # steps by which two takes may be out of phase
_DIMENSIONS = 350  # that whitening keeps for up to 150 takes; more takes get fewer
_RIDGE = 0.1  # of the mean variance that is kept


def templates_of(batch: ClipBatch) -> tuple[Tensor, Tensor]:
    """Each clip's mean view, `(clips, STEPS, features)`, and each view's deviation from it."""
    views, clips = batch.stepped(STEPS, _MOTION).float().nan_to_num(), batch.clips
    members = one_hot(clips).T.float()
    templates = (members / members.sum(1, keepdim=True)).matmul(views.flatten(1))
    templates = templates.unflatten(1, views.shape[1:])
    return templates, views - templates[clips]


class Whitening:
    """Quietens both what all words share and what augmentation changes.

    It knows no labels, so that it suits words that it has not seen. `deviations` are those of some
    views from their templates, and `owners` says which templates those are.
    """

    def __init__(self, templates: Tensor, deviations: Tensor, owners: Tensor) -> None:
        self.origin, self.deviations, self.owners = templates.mean((0, 1)), deviations, owners
        self.templates = templates - self.origin
        self.moments = self._moments(owners.new_ones(len(templates), dtype=torch.bool))
        affordable = _DIMENSIONS * 150 // len(templates)
        self.dimensions = min(max(affordable, _DIMENSIONS // 4), _DIMENSIONS)

    def fitted(self, without: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """A mean and a matrix, from all the takes or `without` some."""
        moments = self.moments
        if without is not None:
            moments = [*map(torch.sub, moments, self._moments(without))]
        count, total, square, noise = moments
        shared = square - total.outer(total) / count
        values, vectors = principal_axes(2 * _unit(shared) + _unit(noise))
        values, vectors = values[: self.dimensions], vectors[:, : self.dimensions]
        scales = (values + _RIDGE * values.mean() + 1e-20).rsqrt()
        return self.origin + total / count, vectors * scales

    def _moments(self, takes: Tensor) -> list[Tensor]:
        x = self.templates[takes].flatten(0, 1)
        noise = self.deviations[takes[self.owners]].flatten(0, 1)
        return [x.new_tensor(len(x)), x.sum(0), x.T @ x, noise.T @ noise]


def similarities(first: Tensor, second: Tensor) -> Tensor:
    """From −1 to 1: `(..., n, m)` for whitened `(..., n or m, STEPS, any)`."""
    first, second = (
        normalize(torch.cat([x, *torch.gradient(x, dim=-2)], -1), dim=-1)
        .movedim(-2, 0)
        .contiguous()
        for x in (first, second)
    )
    # Dynamic time warping, row by row. Its steps are symmetric, so every path weighs the same.
    totals = first.new_full((1 + STEPS, *first.shape[1:-1], second.shape[-2]), -torch.inf)
    totals[0] = 0
    for step in range(STEPS):
        low, high = max(step - _BAND, 0), min(step + _BAND + 1, STEPS)
        cosines = first[step] @ second[low:high].mT
        entered = torch.maximum(totals[low:high] + cosines, totals[low + 1 : high + 1]) + cosines
        along = cosines.cumsum(0)
        totals[low], totals[low + 1 : high + 1] = -torch.inf, (entered - along).cummax(0)[0] + along
    return totals[-1] / (2 * STEPS)


def _unit(covariance: Tensor) -> Tensor:
    return covariance / (covariance.trace() + 1e-20)
