"""Linear maps learned from the training clips, one batch at a time."""

from collections.abc import Iterable
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from lipread.common.buffers import register_fitted
from lipread.errors import InputError
from lipread.features.batches import ClipBatch
from seqbatch.ranks import Group, copy_first, summed

_DELTA_SECONDS = 1 / 25
_BLOCK = 128
_SEGMENTS = 7  # a class of the discriminant is one of this many equal parts of one word


class Scatter:
    """The running mean and covariance of rows, which the ranks of a `group` may share."""

    def __init__(self, first: Tensor, group: Group = None) -> None:
        # Sums about one of the rows lose no digits to a large offset, and stay 0 for a constant.
        self.origin, self.count, self.group = first[0].clone(), 0, group
        copy_first(self.origin, group)
        self.total = torch.zeros_like(self.origin, dtype=torch.float64)
        self.square = torch.outer(self.total, self.total)

    def add(self, rows: Tensor) -> None:
        rows = rows - self.origin
        self.count += len(rows)
        self.total += rows.sum(0)
        for start in range(0, rows.shape[1], _BLOCK):  # of the upper triangle: half the work
            block = slice(start, start + _BLOCK)
            self.square[block, start:] += rows[:, block].T @ rows[:, start:]

    def merge(self, other: "Scatter") -> None:
        """Take in rows that were summed about another origin."""
        shift = other.origin.double() - self.origin
        moved = other.total + other.count * shift
        self.square.add_(other.square).addr_(shift, moved).addr_(other.total, shift)
        self.count, self.total = self.count + other.count, self.total + moved

    @classmethod
    def of(cls, rows: Tensor | ClipBatch) -> "Scatter":
        """Of `(rows, features)`, or of a batch's frames, which are summed only once."""
        if isinstance(rows, ClipBatch):
            if "scatter" not in rows.memo:
                rows.memo["scatter"] = cls.of(rows.x[rows.mask])
            return rows.memo["scatter"]
        scatter = cls(rows)
        scatter.add(rows)
        if rows.is_cuda:  # a fold on another stream may read it
            torch.cuda.current_stream(rows.device).synchronize()
        return scatter

    def finish(self) -> None:
        """Take in the other ranks' rows."""
        sums = torch.tensor(self.count), self.total, self.square
        count, self.total, self.square = summed(sums, self.group)
        self.count = int(count)

    def mean(self) -> Tensor:
        return self.origin + self.total / self.count

    def covariance(self) -> Tensor:
        square = self.square.triu() + self.square.triu(1).T
        return (square - torch.outer(self.total, self.total) / self.count) / self.count


class Affine(nn.Module):
    """(x − mean) · matrix, in float32. Its size is unknown until it is fitted or loaded."""

    mean: Tensor
    matrix: Tensor

    def __init__(self) -> None:
        super().__init__()
        register_fitted(self, mean=torch.float64, matrix=torch.float64)

    def forward(self, x: Tensor) -> Tensor:
        return ((x - self.mean.to(x)) @ self.matrix.to(x)).float()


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
        self.principal.fit(batches, group)
        origin = self.principal.matrix.new_zeros(1, 2 * self.principal.matrix.shape[1])
        scatter, classes = Scatter(origin.float(), group), len(words) * _SEGMENTS
        sums, counts = origin.repeat(classes, 1), origin.new_zeros(classes)
        for batch in batches:
            if not set(batch.labels) <= set(words):  # transcripts, which mark no classes
                self.projection.mean, self.projection.matrix = origin[0], (origin[0] + 1).diag()
                return
            segments = (batch.shares * _SEGMENTS).long().clamp(max=_SEGMENTS - 1)
            members = (batch.targets(words)[:, None] * _SEGMENTS + segments)[batch.mask]
            components = self.components(batch)
            rows = torch.cat([components.x, _deltas(components)], -1)[batch.mask]
            scatter.add(rows)
            sums.index_put_((members,), rows.double(), accumulate=True)
            counts += members.bincount(minlength=classes)
        scatter.finish()
        sums, counts = summed((sums, counts), group)

        offsets = sums / counts.clamp(min=1)[:, None] - scatter.mean()
        between = offsets.T @ (offsets * counts[:, None]) / scatter.count
        values, vectors = principal_axes(scatter.covariance() - between)
        ridge = self.ridge * values.mean() + 1e-4 * between.diagonal().mean()
        whitening = vectors * (values + ridge).rsqrt()
        _, directions = principal_axes(whitening.T @ between @ whitening)
        directions = directions[:, : min(self.dimensions, classes - 1)]
        self.projection.mean, self.projection.matrix = scatter.mean(), whitening @ directions

    def forward(self, batch: ClipBatch) -> ClipBatch:
        """Deltas are linear, so both projections can come first, as one narrow product."""
        halves = [self.principal.matrix @ half for half in self.projection.matrix.chunk(2)]
        both = (batch.x - self.principal.mean.to(batch.x)) @ torch.cat(halves, 1).to(batch.x)
        statics, moving = both.float().chunk(2, -1)
        centre = (self.projection.mean @ self.projection.matrix).float()
        x = statics + _deltas(replace(batch, x=moving)) - centre
        x = normalize(x, dim=-1) * x.shape[-1] ** 0.5 if self.unit_length else x
        return replace(batch, x=x)

    def components(self, batch: ClipBatch) -> ClipBatch:
        """The principal components alone, which know no labels."""
        return replace(batch, x=self.principal(batch.x))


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
