"""Linear maps learned from the training clips, one batch at a time."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

from lipread.common.buffers import register_fitted
from lipread.errors import InputError
from lipread.features.batches import ClipBatch
from lipread.features.scatter import Scatter
from seqbatch import Reiterable
from seqbatch.linear import project
from seqbatch.ranks import Group, summed
from seqbatch.resampling import locate

_DELTA_SECONDS = 1 / 25
_SAMPLED_FRAMES = 16_000  # about as many as the covariances are estimated from
_SEGMENTS = 7  # a class of the discriminant is one of this many equal parts of one word


class Affine(nn.Module):
    """(x − mean) · matrix, in float32. Its size is unknown until it is fitted or loaded."""

    mean: Tensor
    matrix: Tensor

    def __init__(self) -> None:
        super().__init__()
        register_fitted(self, mean=torch.float64, matrix=torch.float64)

    def forward(self, x: Tensor) -> Tensor:
        return project(x, self.matrix, self.mean).float()


class PrincipalComponents(Affine):
    """The `count` directions of most variance, or as many as there are.

    With `standardise`, each feature is first scaled to unit variance, and constant ones dropped.
    """

    def __init__(self, count: int, standardise: bool = False) -> None:
        super().__init__()
        self.count, self.standardise = count, standardise

    def fit(self, chunks: Iterable[Tensor | ClipBatch], group: Group = None) -> None:
        """Learn from `(rows, features)` tensors, or from the frames of batches."""
        scatter = None
        for part in map(Scatter.of, chunks):
            scatter = scatter or Scatter(part.origin[None], group)
            scatter.merge(part)
        assert scatter is not None
        scatter.finish()
        covariance = scatter.covariance()
        variances = covariance.diagonal()
        if not variances.max() > 0:
            raise InputError(
                "nothing moves in the training clips: every frame has the same features"
            )
        scales = variances.rsqrt() if self.standardise else torch.ones_like(variances)
        scales = scales.where(variances > 0, 0)
        values, vectors = principal_axes(scales[:, None] * covariance * scales)
        kept = min(self.count, int((values > 1e-7 * values[0]).sum()))
        self.mean, self.matrix = scatter.mean(), scales[:, None] * vectors[:, :kept]


class Discriminant(nn.Module):
    """Principal components and their deltas, projected to where the parts of words differ most.

    `ridge` is added to the variance within classes, as a share of its mean. With `unit_length`
    only each frame's direction is kept, which varies less between a speaker's takes than its size.
    """

    def __init__(
        self,
        components: int,
        dimensions: int,
        standardise: bool = False,
        ridge: float = 0.5,
        unit_length: bool = False,
    ) -> None:
        super().__init__()
        self.dimensions, self.ridge, self.unit_length = dimensions, ridge, unit_length
        self.principal, self.projection = PrincipalComponents(components, standardise), Affine()

    def fit(self, batches: Iterable[ClipBatch], words: list[str], group: Group = None) -> None:
        sums = _class_sums(batches, words, group)
        if sums is None:  # transcripts, which mark no classes
            self.principal.fit(batches, group)
            origin = self.principal.matrix.new_zeros(2 * self.principal.matrix.shape[1])
            self.projection.mean, self.projection.matrix = origin, (origin + 1).diag()
            return
        # Covariances need far fewer frames than a large corpus has, and views are much alike.
        counts, (statics, deltas) = sums[:, :1], sums[:, 1:].chunk(2, 1)
        stride = math.ceil(counts.sum() / _SAMPLED_FRAMES)
        samples = Reiterable(lambda: (_some_views(batch, stride) for batch in batches))
        self.principal.fit(samples, group)

        statics = statics - counts * self.principal.mean
        totals = torch.cat([part @ self.principal.matrix for part in (statics, deltas)], 1)
        means, shares = totals / counts.clamp(min=1), counts / counts.sum()
        mean = (shares * means).sum(0)
        between = (means - mean).T @ (shares * (means - mean))
        values, vectors = principal_axes(self._within(samples, words, means.float(), group))
        ridge = self.ridge * values.mean() + 1e-4 * between.diagonal().mean()
        whitening = vectors * (values + ridge).rsqrt()
        _, directions = principal_axes(whitening.T @ between @ whitening)
        directions = directions[:, : min(self.dimensions, len(means) - 1)]
        self.projection.mean, self.projection.matrix = mean, whitening @ directions

    def forward(self, batch: ClipBatch) -> ClipBatch:
        """Deltas are linear, so both projections can come first, as one narrow product."""
        halves = [self.principal.matrix @ half for half in self.projection.matrix.chunk(2)]
        both = project(batch.x, torch.cat(halves, 1), self.principal.mean)
        statics, moving = both.float().chunk(2, -1)
        centre = (self.projection.mean @ self.projection.matrix).float()
        x = statics + _deltas(replace(batch, x=moving)) - centre
        x = normalize(x, dim=-1) * x.shape[-1] ** 0.5 if self.unit_length else x
        return replace(batch, x=x)

    def components(self, batch: ClipBatch) -> ClipBatch:
        """The principal components alone, which know no labels."""
        return replace(batch, x=self.principal(batch.x))

    def _within(
        self, batches: Iterable[ClipBatch], words: list[str], means: Tensor, group: Group
    ) -> Tensor:
        """The covariance of the components and their deltas about their classes' `means`."""
        scatter = Scatter(torch.zeros_like(means[:1]), group)
        for batch in map(self.components, batches):
            classes = batch.targets(words)[:, None] * _SEGMENTS + _segments(batch)
            departures = torch.cat([batch.x, _deltas(batch)], -1) - means[classes]
            scatter.add(replace(batch, x=departures).frames())
        scatter.finish()
        return scatter.covariance()


def _class_sums(batches: Iterable[ClipBatch], words: list[str], group: Group) -> Tensor | None:
    """`_segment_sums` with a row for each class, or None if some label is not one of the words."""
    sums = None
    for batch in batches:
        if not set(batch.labels) <= set(words):
            return None
        own = batch.once("segment sums", partial(_segment_sums, batch))
        sums = own.new_zeros(len(words), *own.shape[1:]) if sums is None else sums
        sums.index_put_((batch.targets(words)[batch.views == 0],), own, accumulate=True)
    assert sums is not None
    return summed(sums, group).flatten(0, 1)


def _segments(batch: ClipBatch) -> Tensor:
    """Which part of its word each frame is in, `(batch, frames)`."""
    return (batch.shares * _SEGMENTS).long().clamp(0, _SEGMENTS - 1)


def _segment_sums(batch: ClipBatch) -> Tensor:
    """Of 1, the features and their `_deltas`, over all views: `(clips, _SEGMENTS, any)`.

    A delta is a weighted sum of frames, so their sums need only the sums of those weights.
    """
    members = (one_hot(_segments(batch), _SEGMENTS) * batch.mask[..., None]).mT.to(batch.x)
    changes = torch.zeros_like(members)
    for sign in 1, -1:
        wanted = batch.times + sign * _DELTA_SECONDS
        before, after, fraction = locate(batch.times, wanted, batch.lengths)
        for frame, weight in (before, 1 - fraction), (after, fraction):
            weights = sign * members * weight[:, None].to(members)
            changes.scatter_add_(2, frame[:, None].expand_as(members), weights)
    origin = batch.x[0, 0]  # sums about it keep their digits
    views = torch.cat([members, changes], 1) @ (batch.x - origin)
    statics, deltas = batch.by_clip(views).double().chunk(2, 1)
    counts = batch.by_clip(members.sum(2, keepdim=True)).double()
    return torch.cat([counts, statics + counts * origin, deltas], 2)


def _some_views(batch: ClipBatch, stride: int) -> ClipBatch:
    """One view in `stride`, but at least one of each clip."""
    stride = min(stride, int(batch.views.max()) + 1)
    if stride == 1:
        return batch
    return batch.once(
        f"one view in {stride}", lambda: batch.rows((batch.views + batch.clips) % stride == 0)
    )


def _deltas(batch: ClipBatch) -> Tensor:
    """They span a fixed time, so they mean the same at any frame rate."""
    return batch.at(batch.times + _DELTA_SECONDS) - batch.at(batch.times - _DELTA_SECONDS)


def with_left_deltas(x: Tensor) -> Tensor:
    """The first paper's deltas: each frame less the one before it, and zero at the first."""
    return torch.cat([x, x.diff(dim=1, prepend=x[:, :1])], -1)


def principal_axes(covariance: Tensor) -> tuple[Tensor, Tensor]:
    """Eigenvalues from the largest down, and eigenvectors whose signs do not depend on rounding."""
    values, vectors = torch.linalg.eigh(covariance)
    vectors = vectors * vectors.gather(0, vectors.abs().argmax(0, keepdim=True)).sign()
    return values.flip(0).clamp(min=0), vectors.flip(1)
