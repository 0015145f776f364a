"""Re-estimating Gaussian mixtures from weighted frames."""

from typing import NamedTuple

import torch
from torch import Tensor

from hmm.mixture import GaussianMixture


class Moments(NamedTuple):
    """Sums over frames, measured from the mixture's `origin`, weighted by P(state, component)."""

    counts: Tensor  # (..., states, components)
    sums: Tensor  # like the mixture's means
    squares: Tensor  # like its scales


class Spread(NamedTuple):
    """What priors and floors are measured against, so that the features' units do not matter."""

    typical: Tensor  # (..., 1, 1, features): the variance within a Gaussian, pooled over them
    varies: Tensor  # (..., 1, 1, features): False for a feature that is constant in the data


def no_moments(mixture: GaussianMixture) -> Moments:
    like = mixture.weights.logits, mixture.means, mixture.scales
    return Moments(*(mixture.origin().new_zeros(tensor.shape) for tensor in like))


def add_moments(
    moments: Moments,
    mixture: GaussianMixture,
    centred: Tensor,
    shares: Tensor,
    states: Tensor | None,
) -> None:
    """Add frames `(..., N, features)` whose `shares` are laid out like `mixture.joint`."""
    components, axis = mixture.components, shares.ndim - 3
    shares = shares.flatten(-2).to(centred.dtype)
    parts = shares.sum(-2), shares.mT @ centred, mixture.form.second_moments(centred, shares)
    for total, part in zip(moments, parts, strict=True):
        if total is moments.squares and mixture.form.shared:
            total += part.unsqueeze(axis) if states is None else part.sum(0)
            continue
        part = part.unflatten(axis, (components, -1)).transpose(axis, axis + 1)
        if states is None:
            total += part
        else:  # unlike index_add_, this sums in a fixed order on a GPU
            total.index_put_((states,), part, accumulate=True)


def spread_of(moments: Moments, mixture: GaussianMixture) -> Spread:
    def pooled(values: Tensor) -> Tensor:
        frames = moments.counts.sum((-2, -1), keepdim=True)[..., None]
        return values.sum((-3, -2), keepdim=True) / frames

    mean, square = pooled(moments.sums), pooled(mixture.form.variances(moments.squares))
    overall, within = square - mean.square(), square - pooled(moments.sums * _means(moments))
    resolution = torch.finfo(mixture.means.dtype).eps * (mean + mixture.origin()[..., None, :])
    varies = overall > resolution.square() + 100 * torch.finfo(square.dtype).eps * square
    # A feature with one value in each state has no variance within them.
    return Spread(torch.where(varies, within.maximum(1e-6 * overall), 1), varies)


def estimate(mixture: GaussianMixture, moments: Moments, spread: Spread) -> None:
    """The M step: Σ = (scatter + prior · typical) / (count + prior), no less than the floor.

    A constant feature gets variance 1 in every state, so that it favours none. A Gaussian that
    saw no frames keeps its mean.
    """
    form, prior, means = mixture.form, mixture.weights.prior, _means(moments)
    counts = moments.counts[..., None]
    explained = moments.sums * means
    if form.rank == 2:
        explained, counts = moments.sums[..., :, None] * means[..., None, :], counts[..., None]
    if form.shared:
        explained, counts = (
            explained.sum((-4, -3), keepdim=True),
            counts.sum((-4, -3), keepdim=True),
        )
    typical = form.from_variances(spread.typical)
    covariances = (moments.squares - explained + prior * typical) / (counts + prior)
    covariances = torch.where(counts + prior > _UNSEEN, covariances, typical)
    floor = torch.where(spread.varies, mixture.variance_floor * spread.typical, 1)
    mixture.scales.copy_(form.root(form.floored(covariances, floor)))
    means += mixture.origin()[..., None, :]
    mixture.means.copy_(torch.where(moments.counts[..., None] > _UNSEEN, means, mixture.means))
    mixture.weights.estimate(moments.counts)


def log_prior(mixture: GaussianMixture, spread: Spread) -> Tensor:
    """What `estimate` maximises beside the likelihood, up to a constant, for each model."""
    mismatch = mixture.form.mismatch(mixture.scales.to(spread.typical.dtype), spread.typical)
    return mixture.weights.log_prior().sum(-1) - mixture.weights.prior * mismatch.sum((-2, -1)) / 2


_UNSEEN = 1e-20  # frames


def _means(moments: Moments) -> Tensor:
    return moments.sums / moments.counts[..., None].clamp(min=_UNSEEN)
