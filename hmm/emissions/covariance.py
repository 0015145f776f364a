"""The three forms of covariance: each one's density, second moments and estimate.

A covariance is kept as its `scale`: the deviations, or a lower triangle L with Σ = L Lᵀ. The G
Gaussians have means `(..., G, D)`. N frames are first expanded into `powers`, whose columns are
1, x and, for diagonal covariances, x². A row of zeros there scores 0 and adds to no moment.
"""

import math

import torch
from torch import Tensor

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
_ELEMENTS = 2**20  # of a temporary that has a vector for each frame and Gaussian


class Diagonal:
    """A variance for each Gaussian and feature: scales are `(..., G, D)`."""

    rank = 1  # the dimensions of one covariance
    shared = False

    def from_variances(self, variances: Tensor) -> Tensor:
        return variances

    def variances(self, covariances: Tensor) -> Tensor:
        return covariances

    def root(self, covariances: Tensor) -> Tensor:
        return covariances.sqrt()

    def square(self, scales: Tensor) -> Tensor:
        return scales.square()

    def colour(self, scales: Tensor, noise: Tensor) -> Tensor:
        return scales * noise

    def powers(self, x: Tensor) -> Tensor:
        return torch.cat([torch.ones_like(x[..., :1]), x, x.square()], -1)

    def log_density(self, powers: Tensor, means: Tensor, scales: Tensor) -> Tensor:
        """log N(x; mean, Σ), `(..., N, G)`, which is linear in the powers."""
        curvature = -0.5 / scales.square()
        constant = means.square() * curvature - scales.abs().log() - _LOG_ROOT_TWO_PI
        factors = [constant.sum(-1, keepdim=True), -2 * means * curvature, curvature]
        if means.shape[-2] <= 16:  # BLAS is twice as fast with the short side first
            return (torch.cat(factors, -1) @ powers.mT).mT
        return powers @ torch.cat(factors, -1).mT

    def moments(self, powers: Tensor, shares: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Σ share, Σ share · x and Σ share · x xᵀ over the frames; `shares` is `(..., N, G)`."""
        sums, features = shares.mT @ powers, powers.shape[-1] // 2
        return sums[..., 0], sums[..., 1 : features + 1], sums[..., features + 1 :]

    def floored(self, covariances: Tensor, floor: Tensor) -> Tensor:
        """The likeliest covariances with no less than the variances `floor`, in any direction."""
        return covariances.maximum(floor)

    def mismatch(self, scales: Tensor, variances: Tensor) -> Tensor:
        """log |Σ| + tr(Σ⁻¹ diag(variances)), which is least where the two are equal."""
        return (scales.square().log() + variances / scales.square()).sum(-1)


class Full(Diagonal):
    """A matrix for each Gaussian: scales are `(..., G, D, D)`."""

    rank = 2

    def from_variances(self, variances: Tensor) -> Tensor:
        return variances.diag_embed()

    def variances(self, covariances: Tensor) -> Tensor:
        return covariances.diagonal(dim1=-2, dim2=-1)

    def root(self, covariances: Tensor) -> Tensor:
        return torch.linalg.cholesky_ex(covariances).L

    def square(self, scales: Tensor) -> Tensor:
        return scales.tril() @ scales.tril().mT

    def colour(self, scales: Tensor, noise: Tensor) -> Tensor:
        return (scales.tril() @ noise[..., None]).squeeze(-1)

    def powers(self, x: Tensor) -> Tensor:
        return torch.cat([torch.ones_like(x[..., :1]), x], -1)

    def log_density(self, powers: Tensor, means: Tensor, scales: Tensor) -> Tensor:
        return self._log_density(powers[..., 1:], means, scales) * powers[..., :1]

    def moments(self, powers: Tensor, shares: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        sums = shares.mT @ powers
        return sums[..., 0], sums[..., 1:], self._second_moments(powers[..., 1:], shares)

    def floored(self, covariances: Tensor, floor: Tensor) -> Tensor:
        units = floor.sqrt()[..., None] * floor.sqrt()[..., None, :]
        values, axes = torch.linalg.eigh(covariances / units)
        return (axes * values.clamp(min=1)[..., None, :]) @ axes.mT * units

    def mismatch(self, scales: Tensor, variances: Tensor) -> Tensor:
        trace = (_inverse(scales).square().sum(-2) * variances).sum(-1)
        return self.variances(scales).square().log().sum(-1) + trace

    def _log_density(self, x: Tensor, means: Tensor, scales: Tensor) -> Tensor:
        whiten = _inverse(scales)
        centres = (whiten @ means[..., None]).flatten(-3)[..., None, :]
        distances = [
            (part @ whiten.flatten(-3, -2).mT - centres)
            .unflatten(-1, means.shape[-2:])
            .square()
            .sum(-1)
            for part in _split(x, means.numel())
        ]
        return -torch.cat(distances, -2) / 2 - self._log_volume(scales)[..., None, :]

    def _second_moments(self, x: Tensor, shares: Tensor) -> Tensor:
        width = shares[..., :1, :].numel() * x.shape[-1]
        moments = [
            (share[..., None] * part[..., None, :]).flatten(-2).mT @ part
            for part, share in zip(_split(x, width), _split(shares, width), strict=True)
        ]
        return sum(moments[1:], moments[0]).unflatten(-2, (shares.shape[-1], x.shape[-1]))

    def _log_volume(self, scales: Tensor) -> Tensor:
        return (self.variances(scales).abs().log() + _LOG_ROOT_TWO_PI).sum(-1)


class Tied(Full):
    """One matrix for all of a model's Gaussians: scales are `(..., 1, D, D)`."""

    shared = True

    def _log_density(self, x: Tensor, means: Tensor, scales: Tensor) -> Tensor:
        whiten = _inverse(scales).squeeze(-3).mT
        x, means = x @ whiten, means @ whiten
        constant = means.square().sum(-1) / 2 + self._log_volume(scales)
        return x @ means.mT - x.square().sum(-1, keepdim=True) / 2 - constant[..., None, :]

    def _second_moments(self, x: Tensor, shares: Tensor) -> Tensor:
        return ((shares.sum(-1, keepdim=True) * x).mT @ x).unsqueeze(-3)


FORMS = {"diagonal": Diagonal(), "full": Full(), "tied": Tied()}


def _inverse(scales: Tensor) -> Tensor:
    identity = torch.eye(scales.shape[-1], dtype=scales.dtype, device=scales.device)
    return torch.linalg.solve_triangular(scales, identity.expand_as(scales), upper=False)


def _split(frames: Tensor, width: int) -> tuple[Tensor, ...]:
    return frames.split(max(64, _ELEMENTS // max(1, width)), -2)
