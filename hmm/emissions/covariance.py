"""The three forms of covariance: each one's density, second moments and estimate.

A covariance is kept as its `scale`: the deviations, or a lower triangle L with Σ = L Lᵀ. The G
Gaussians have means `(..., G, D)`. N frames are first expanded into `powers`, whose columns are
1, x and, for diagonal covariances, x². Where single features may be missing, D more columns are 1
at those that were observed. A row of zeros scores 0 and adds to no moment.
"""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from seqbatch.chunks import chunk_elements

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
Gaussians = Callable[[], tuple[Tensor, Tensor]]  # gives the present means and scales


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

    def powers(self, x: Tensor, missing: Tensor | None = None) -> Tensor:
        x = x if missing is None else x.masked_fill(missing, 0)
        columns = [torch.ones_like(x[..., :1]), x] + ([x.square()] if self.rank == 1 else [])
        return torch.cat(columns if missing is None else [*columns, (~missing).to(x.dtype)], -1)

    def log_density(self, powers: Tensor, means: Tensor, scales: Tensor) -> Tensor:
        """log N(x; mean, Σ) of the observed features, `(..., N, G)`."""
        return linear(powers, self.coefficients(powers, means, scales))

    def coefficients(self, powers: Tensor, means: Tensor, scales: Tensor) -> Tensor:
        """Of the log-density, which is linear in the powers."""
        curvature = -0.5 / scales.square()
        constants = means.square() * curvature - scales.abs().log() - _LOG_ROOT_TWO_PI
        slopes, total = [-2 * means * curvature, curvature], constants.sum(-1, keepdim=True)
        if powers.shape[-1] > 1 + 2 * means.shape[-1]:
            return torch.cat([torch.zeros_like(total), *slopes, constants], -1)
        return torch.cat([total, *slopes], -1)

    def moments(self, powers: Tensor, shares: Tensor, gaussians: Gaussians) -> list[Tensor]:
        """Σ share · powers over the frames, then any Σ share · x xᵀ. `shares` is `(..., N, G)`."""
        return [shares.mT @ powers]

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

    def log_density(self, powers: Tensor, means: Tensor, scales: Tensor) -> Tensor:
        if powers.shape[-1] == 1 + means.shape[-1]:
            return self._log_density(powers[..., 1:], means, scales) * powers[..., :1]
        densities = [
            -white.square().sum((-2, -1)) / 2 - volume
            for white, _, volume in self._marginals(powers, means, scales)
        ]
        return torch.cat(densities, -2)

    def moments(self, powers: Tensor, shares: Tensor, gaussians: Gaussians) -> list[Tensor]:
        """Missing features count by their mean and covariance given the observed ones."""
        means, scales = gaussians()
        if powers.shape[-1] == 1 + means.shape[-1]:
            return [shares.mT @ powers, self._second_moments(powers[..., 1:], shares)]
        shares, covariances = shares * powers[..., :1], self.square(scales)[..., None, :, :, :]
        first, second = torch.zeros_like(means), means.new_zeros(*means.shape, means.shape[-1])
        parts = _split(shares, means.numel() * means.shape[-1])
        marginals = self._marginals(powers, means, scales)
        for (white, whiten, _), share in zip(marginals, parts, strict=True):
            gain, share = covariances @ whiten.mT, share[..., None, None]
            filled = means[..., None, :, :, None] + gain @ white
            first += (share * filled).sum(-4)[..., 0]
            second += (share * (filled * filled.mT + (covariances - gain @ gain.mT))).sum(-4)
        sums = torch.cat([shares.sum(-2)[..., None], first], -1)
        return [sums, second.sum(-3, keepdim=True) if self.shared else second]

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
            torch.unflatten(part @ whiten.flatten(-3, -2).mT - centres, -1, means.shape[-2:])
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

    def _marginals(
        self, powers: Tensor, means: Tensor, scales: Tensor
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """For each frame and Gaussian: the whitened offset, the whitening and the log volume.

        Rows and columns of the identity stand in for the missing features. It gives a few frames
        at a time.
        """
        features, covariances = means.shape[-1], self.square(scales)[..., None, :, :, :]
        for part in _split(powers, means.numel() * features):
            x, observed = part[..., None, 1:].split(features, -1)
            pairs = observed[..., None] * observed[..., None, :]
            root = self.root(covariances * pairs + (1 - observed).diag_embed())
            whiten = _inverse(root) * observed[..., None, :]
            volume = (self.variances(root).log() + _LOG_ROOT_TWO_PI * observed).sum(-1)
            yield whiten @ (x - means[..., None, :, :])[..., None], whiten, volume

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


def linear(powers: Tensor, coefficients: Tensor) -> Tensor:
    if coefficients.shape[-2] <= 16:  # BLAS is twice as fast with the short side first
        return (coefficients @ powers.mT).mT
    return powers @ coefficients.mT


def _inverse(scales: Tensor) -> Tensor:
    identity = torch.eye(scales.shape[-1], dtype=scales.dtype, device=scales.device)
    return torch.linalg.solve_triangular(scales, identity.expand_as(scales), upper=False)


def _split(frames: Tensor, width: int) -> tuple[Tensor, ...]:
    return frames.split(max(64, 2 * chunk_elements(frames.device) // max(1, width)), -2)
