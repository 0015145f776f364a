"""Re-estimating Gaussian mixtures from weighted frames."""

from typing import NamedTuple

import torch
from torch import Tensor

from hmm.emissions.mixture import GaussianMixture
from seqbatch.ranks import Group, summed

_UNSEEN = 1e-20  # frames


class Moments(NamedTuple):
    """Sums over frames, weighted by P(state, component), and measured from `origin`."""

    counts: Tensor  # (..., states, components)
    sums: Tensor  # like the mixture's means
    squares: Tensor  # like its scales
    origin: Tensor  # (..., 1, 1, features)

    def summed(self, group: Group) -> "Moments":
        """Over all the ranks, which have one origin."""
        return Moments(*summed((self.counts, self.sums, self.squares), group), self.origin)


class Spread(NamedTuple):
    """What priors and floors are measured against, so that the features' units do not matter."""

    typical: Tensor  # (..., 1, 1, features): the variance within a Gaussian, pooled over them
    floor: Tensor


def no_moments(mixture: GaussianMixture, origin: Tensor) -> Moments:
    counts, sums, squares = (
        origin.new_zeros(like.shape)
        for like in (mixture.weights.logits, mixture.means, mixture.scales)
    )
    return Moments(counts, sums, squares, origin[..., None, :])


def add_moments(
    moments: Moments,
    mixture: GaussianMixture,
    powers: Tensor,
    shares: Tensor,
    states: Tensor | None,
) -> None:
    """Add frames whose `shares` are laid out like `mixture.joint(powers, origin, states)`."""
    axis = shares.ndim - 3
    parts = mixture.form.moments(powers, shares.flatten(-2).to(powers.dtype))
    for total, part in zip(moments[:3], parts, strict=True):
        if total is moments.squares and mixture.form.shared:
            total += part.unsqueeze(axis) if states is None else part.sum(0)
            continue
        part = part.unflatten(axis, (mixture.components, -1)).transpose(axis, axis + 1)
        if states is None:
            total += part
        else:  # unlike index_add_, this sums in a fixed order on a GPU
            total.index_put_((states,), part, accumulate=True)


def spread_of(moments: Moments, mixture: GaussianMixture) -> Spread:
    """A feature that is constant gets variance 1 in every state, so that it favours none."""

    def pooled(values: Tensor) -> Tensor:
        frames = moments.counts.sum((-2, -1), keepdim=True)[..., None]
        return values.sum((-3, -2), keepdim=True) / frames

    mean, square = pooled(moments.sums), pooled(mixture.form.variances(moments.squares))
    overall, within = square - mean.square(), square - pooled(moments.sums * _means(moments))
    resolution = torch.finfo(mixture.means.dtype).eps * (mean + moments.origin)
    varies = overall > resolution.square() + 100 * torch.finfo(square.dtype).eps * square
    typical = within.maximum(1e-6 * overall)  # some features have one value in each state
    return Spread(typical.where(varies, 1), (mixture.variance_floor * typical).where(varies, 1))


def estimate(mixture: GaussianMixture, moments: Moments, spread: Spread) -> None:
    """The M step: Σ = (scatter + prior · typical) / (count + prior), no less than the floor.

    A Gaussian that saw no frames keeps its mean.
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
    mixture.scales.copy_(form.root(form.floored(covariances, spread.floor)))
    means += moments.origin
    mixture.means.copy_(torch.where(moments.counts[..., None] > _UNSEEN, means, mixture.means))
    if mixture.components > 1:
        mixture.weights.estimate(moments.counts)


def log_prior(mixture: GaussianMixture, spread: Spread) -> Tensor:
    """What `estimate` maximises beside the likelihood, up to a constant, for each model."""
    mismatch = mixture.form.mismatch(mixture.scales.to(spread.typical.dtype), spread.typical)
    return mixture.weights.log_prior().sum(-1) - mixture.weights.prior * mismatch.sum((-2, -1)) / 2


def _means(moments: Moments) -> Tensor:
    return moments.sums / moments.counts[..., None].clamp(min=_UNSEEN)
