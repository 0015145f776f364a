"""Re-estimating Gaussian mixtures from weighted frames."""

from typing import NamedTuple

import torch
from torch import Tensor

from hmm.emissions.mixture import GaussianMixture

UNSEEN = 1e-20  # frames


class Moments:
    """Sums over frames, weighted by P(state, component), and measured from `origin`."""

    def __init__(self, origin: Tensor, powers: Tensor, outer: Tensor | None = None) -> None:
        """From `weighted_sums`."""
        features = origin.shape[-1]
        self.origin, self.powers = origin[..., None, :], powers
        self.counts, self.sums = powers[..., 0], powers[..., 1 : features + 1]
        self.squares = powers[..., features + 1 : 2 * features + 1] if outer is None else outer
        self.partial = powers.shape[-1] > 2 * features + 1
        self.observed = powers[..., -features:] if self.partial else powers[..., :1]  # by feature

    def means(self) -> Tensor:
        return self.sums / self.observed.clamp(min=UNSEEN)


class VariancePrior(NamedTuple):
    """What priors and floors are measured against, so that the features' units do not matter."""

    typical: Tensor  # (..., 1, 1, features): the variance within a Gaussian, pooled over them
    floor: Tensor


def weighted_sums(
    mixture: GaussianMixture, origin: Tensor, powers: Tensor, shares: Tensor, states: Tensor | None
) -> list[Tensor]:
    """Of frames whose `shares` are laid out like `mixture.joint(powers, origin, states)`."""
    axis, form = shares.ndim - 3, mixture.form
    shares = shares.flatten(-2).to(powers.dtype)
    sums = form.moments(powers, shares, lambda: mixture.gaussians(origin, states))
    for index, part in enumerate(sums):
        if index and form.shared:
            sums[index] = part.unsqueeze(axis) if states is None else part.sum(0, keepdim=True)
            continue
        part = part.unflatten(axis, (mixture.components, -1)).transpose(axis, axis + 1)
        if states is not None:  # unlike index_add_, this sums in a fixed order on a GPU
            total = part.new_zeros(mixture.states, *part.shape[2:])
            part = total.index_put_((states,), part, accumulate=True)
        sums[index] = part
    return sums


def variance_prior(moments: Moments, mixture: GaussianMixture) -> VariancePrior:
    """A feature that is constant gets variance 1 in every state, so that it favours none."""
    frames = moments.observed.sum((-3, -2), keepdim=True)

    def pooled(values: Tensor) -> Tensor:
        return values.sum((-3, -2), keepdim=True) / frames

    mean, square = pooled(moments.sums), pooled(mixture.form.variances(moments.squares))
    overall, within = square - mean.square(), square - pooled(moments.sums * moments.means())
    resolution = torch.finfo(mixture.means.dtype).eps * (mean + moments.origin)
    varies = overall > resolution.square() + 100 * torch.finfo(square.dtype).eps * square
    typical = within.maximum(1e-6 * overall)  # some features have one value in each state
    floor = mixture.variance_floor * typical
    return VariancePrior(typical.where(varies, 1), floor.where(varies, 1))


def estimate(mixture: GaussianMixture, moments: Moments, variance: VariancePrior) -> None:
    """The M step: Σ = (scatter + prior · typical) / (count + prior), no less than the floor.

    A Gaussian that saw no frames keeps its mean.
    """
    form, prior, means = mixture.form, mixture.weights.prior, moments.means()
    counts, explained = moments.observed, moments.sums * means
    if form.rank == 2:
        explained, counts = moments.sums[..., :, None] * means[..., None, :], counts[..., None]
    if form.shared:
        explained, counts = (part.sum((-4, -3), keepdim=True) for part in (explained, counts))
    typical = form.from_variances(variance.typical)
    covariances = (moments.squares - explained + prior * typical) / (counts + prior)
    covariances = torch.where(counts + prior > UNSEEN, covariances, typical)
    mixture.scales.copy_(form.root(form.floored(covariances, variance.floor)))
    means += moments.origin
    mixture.means.copy_(torch.where(moments.observed > UNSEEN, means, mixture.means))
    if mixture.components > 1:
        mixture.weights.estimate(moments.counts)


def log_prior(mixture: GaussianMixture, variance: VariancePrior) -> Tensor:
    """What `estimate` maximises beside the likelihood, up to a constant, for each model."""
    mismatch = mixture.form.mismatch(mixture.scales.to(variance.typical.dtype), variance.typical)
    return mixture.weights.log_prior().sum(-1) - mixture.weights.prior * mismatch.sum((-2, -1)) / 2
