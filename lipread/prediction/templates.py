"""How alike two takes are: the cosine of whitened features, along the best warp of time."""

from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lipread.features.batches import ClipBatch
from lipread.features.projections import principal_axes
from seqbatch.linear import gram, project

STEPS, _MOTION = 10, 0.5  # of a template, and the share of their time that movement measures
_BAND = 3  # steps by which two takes may be out of phase
_DIMENSIONS = 350  # that whitening keeps for up to 150 takes; more takes get fewer
_RIDGE = 0.1  # of the mean variance that is kept


def templates_of(batch: ClipBatch, copies: int = 0) -> tuple[Tensor, Tensor]:
    """Each clip's mean view, `(clips, STEPS, features)`, and how its first `copies` deviate."""
    views, clips = batch.stepped(STEPS, _MOTION).float().nan_to_num_(), batch.clips
    templates = batch.by_clip(views) / clips.bincount()[:, None, None]
    some = is_early_copy(batch, copies)
    return templates, views[some] - templates[clips[some]]


def is_early_copy(batch: ClipBatch, copies: int) -> Tensor:
    return (batch.views > 0) & (batch.views <= copies)


class Whitening:
    """Quietens both what all words share and what augmentation changes: (x − mean) @ matrix.

    It knows no labels, so that it suits words that it has not seen. `deviations` are those of some
    views from their templates, and `owners` says which templates those are.
    """

    def __init__(self, templates: Tensor, deviations: Tensor, owners: Tensor) -> None:
        affordable = _DIMENSIONS * 150 // len(templates)
        self.dimensions = min(max(affordable, _DIMENSIONS // 4), _DIMENSIONS)
        self.mean, self.owners = templates.mean((0, 1)), owners
        shared, noise = _gram(templates - self.mean), _gram(deviations)
        self.weights = 2 / (shared.trace() + 1e-20), 1 / (noise.trace() + 1e-20)
        values, axes = principal_axes(self.weights[0] * shared + self.weights[1] * noise)
        self.matrix = self._scaled(values, axes)

        # Leaving out some takes turns the kept axes little, so a refit needs only the leading ones.
        self.values, axes = values[: 2 * self.dimensions], axes[:, : 2 * self.dimensions]
        self.templates = project(templates, axes, self.mean)
        self.deviations = project(deviations, axes)

    def of_templates(self) -> Tensor:
        """The templates, whitened."""
        return self.templates[..., : self.dimensions] * self._scales(self.values)

    def refitted(self, without: Tensor) -> Tensor:
        """All the templates, whitened as if the takes of a mask had not been seen."""
        left_out, count = self.templates[without], STEPS * int((~without).sum())
        mean = -left_out.sum((0, 1)) / count  # of the rest, since the mean of all is zero
        shared = _gram(left_out) + count * mean.outer(mean)
        noise = _gram(self.deviations[without[self.owners]])
        covariance = self.values.diag() - self.weights[0] * shared - self.weights[1] * noise
        return project(self.templates, self._scaled(*principal_axes(covariance)), mean)

    def _scaled(self, values: Tensor, axes: Tensor) -> Tensor:
        return axes[:, : self.dimensions] * self._scales(values)

    def _scales(self, values: Tensor) -> Tensor:
        values = values[: self.dimensions]
        return (values + _RIDGE * values.mean() + 1e-20).rsqrt()


def directions(whitened: Tensor) -> Tensor:
    """What `similarities` compares: `(STEPS, ..., any)` from templates `(..., STEPS, any)`."""
    x = whitened.movedim(-2, 0)
    return normalize(torch.cat([x, *torch.gradient(x, dim=0)], -1), dim=-1)


def similarities(first: Tensor, second: Tensor) -> Tensor:
    """From −1 to 1: `(..., n, m)` for `directions` of shape `(STEPS, ..., n or m, any)`."""
    # Dynamic time warping, row by row. Its steps are symmetric, so every path weighs the same.
    totals = first.new_full((1 + STEPS, *second.shape[1:-1], first.shape[-2]), -torch.inf)
    totals[0] = 0
    for step in range(STEPS):
        low, high = max(step - _BAND, 0), min(step + _BAND + 1, STEPS)
        cosines = second[low:high] @ first[step].mT
        entered = torch.maximum(totals[low:high] + cosines, totals[low + 1 : high + 1]) + cosines
        along = cosines.cumsum(0)
        totals[low] = -torch.inf
        totals[low + 1 : high + 1] = _running_maximum(entered - along) + along
    return totals[-1].mT / (2 * STEPS)


def _running_maximum(x: Tensor) -> Tensor:
    """Along a short first dimension, in place. `cummax` takes several times as long there."""
    for before, row in pairwise(x):
        row.clamp_(min=before)
    return x


def _gram(templates: Tensor) -> Tensor:
    return gram(templates.flatten(0, 1))
