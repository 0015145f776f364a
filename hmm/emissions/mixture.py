"""Gaussian mixtures as emissions."""

import math
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Integer
from torch import Tensor, nn

from hmm.categorical import Categorical
from hmm.emissions.covariance import FORMS
from hmm.observations import check_features
from seqbatch.checks import check_optional_tensors
from seqbatch.chunks import chunk_elements
from seqbatch.precision import widest


class GaussianMixture(nn.Module):
    """p(x | state) = Σₖ weight[state, k] · N(x; mean[state, k], Σ[state, k]).

    Maps frames `(..., batch, frames, features)` to log-likelihoods `(..., batch, frames, states)`.
    Features that are marked `missing` are integrated out.
    Densities are worked out in float64, because expanding (x − mean)² cancels digits.

    Args:
        covariance: "diagonal", "full", or "tied": one full matrix for all states and components.
        batch_shape: for many independent models in one module.
        prior: training pulls each variance towards the typical variance within a state, and each
            state's weights towards equal ones, as hard as this many frames would.
        variance_floor: the least variance in any direction, as a share of that typical variance.

    >>> GaussianMixture(states=5, features=13, components=2)(torch.randn(4, 30, 13)).shape
    torch.Size([4, 30, 5])
    """

    def __init__(
        self,
        states: int,
        features: int,
        components: int = 1,
        covariance: str = "diagonal",
        *,
        batch_shape: tuple[int, ...] = (),
        prior: float = 1.0,
        variance_floor: float = 1e-3,
    ) -> None:
        super().__init__()
        if covariance not in FORMS:
            raise ValueError(f"covariance must be one of {', '.join(FORMS)}, not {covariance!r}")
        if min(states, features, components) < 1 or not variance_floor > 0:
            raise ValueError("states, features, components and variance_floor must be above 0")
        self.states, self.features, self.components = states, features, components
        self.covariance, self.form = covariance, FORMS[covariance]
        self.batch_shape, self.variance_floor = tuple(batch_shape), variance_floor
        owners = (1, 1) if self.form.shared else (states, components)
        self.weights = Categorical(torch.ones(*batch_shape, states, components), prior)
        self.means = nn.Parameter(torch.randn(*batch_shape, states, components, features))
        self.scales = nn.Parameter(
            self.form.from_variances(torch.ones(*batch_shape, *owners, features))
        )

    @classmethod
    def from_parameters(
        cls,
        means: Float[Tensor, "... states components features"],
        covariances: Float[Tensor, "..."],
        weights: Float[Tensor, "... states components"] | None = None,
        **options: float,
    ) -> "GaussianMixture":
        """A mixture with given values. The shape of `covariances` says which form they have.

        Diagonal is like `means`, full has one more `features`, tied is `(..., features, features)`.
        """
        check_optional_tensors(means=means, covariances=covariances, weights=weights)
        if means.ndim < 3:
            raise ValueError(
                f"means must be (states, components, features), not {tuple(means.shape)}"
            )
        *models, states, components, features = means.shape
        shapes = [(*means.shape,), (*means.shape, features), (*models, features, features)]
        if covariances.shape not in shapes:
            raise ValueError(
                f"covariances must have one of the shapes {shapes}, not {tuple(covariances.shape)}"
            )
        name = list(FORMS)[shapes.index(covariances.shape)]
        self = cls(states, features, components, name, batch_shape=tuple(models), **options).to(
            means
        )
        scales = self.form.root(covariances)
        if not (self.form.variances(scales) > 0).all():
            raise ValueError("covariances must be positive definite")
        with torch.no_grad():
            self.means.copy_(means)
            self.scales.copy_(scales.reshape(self.scales.shape))
        if weights is not None:
            self.weights.assign(weights)
        return self

    def with_components(self, components: int) -> "GaussianMixture":
        """A new mixture with the same settings, apart from its number of components."""
        return GaussianMixture(
            self.states,
            self.features,
            components,
            self.covariance,
            batch_shape=self.batch_shape,
            prior=self.weights.prior,
            variance_floor=self.variance_floor,
        ).to(self.means)

    @property
    def covariances(self) -> Tensor:
        """In the shape that `from_parameters` takes."""
        covariances = self.form.square(self.scales)
        return covariances[..., 0, 0, :, :] if self.form.shared else covariances

    def forward(
        self,
        x: Float[Tensor, "... batch frames features"],
        missing: Bool[Tensor, "... batch frames features"] | None = None,
    ) -> Float[Tensor, "... batch frames states"]:
        check_features(x, self.features)
        check_optional_tensors(missing=missing)
        dtype = torch.promote_types(x.dtype, self.means.dtype)
        width = self.states * self.components + 2 * self.features
        size = max(256, chunk_elements(x.device) // (width * math.prod(self.batch_shape)))
        origin = self.means.detach().to(widest(x.device)).mean((-3, -2))[..., None, :]
        parts = x.flatten(-3, -2).split(size, -2)
        masks = [None] * len(parts) if missing is None else missing.flatten(-3, -2).split(size, -2)
        scores = []
        for part, mask in zip(parts, masks, strict=True):
            part = part - origin
            powers = self.form.powers(part, None if mask is None else mask.expand_as(part))
            scores.append(mix(self.joint(powers, origin).to(dtype)).scores)
        return torch.unflatten(torch.cat(scores, -2), -2, x.shape[-3:-1])

    def joint(self, powers: Tensor, origin: Tensor, states: Tensor | None = None) -> Tensor:
        """log p(x, k | state), `(..., N, components, states)`, from `form.powers(x − origin)`.

        `origin`, `(..., 1, features)`, is any point amid the data. `states`, `(B, S)`, scores
        each of B rows of frames against only those states.
        """
        densities = self.form.log_density(powers, *self.gaussians(origin, states))
        log_weights = self.weights()
        return self.weighted(densities, log_weights if states is None else log_weights[states])

    def gaussians(self, origin: Tensor, states: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Means from `origin`, and scales, as one row of Gaussians.

        Components come first, so that sums over them run along whole rows of states.
        """
        means, rank = self.means - origin[..., None, :], self.form.rank
        scales = self.scales.to(means.dtype)
        if states is not None:
            means, scales = means[states], scales if self.form.shared else scales[states]
        scales = scales.transpose(-rank - 2, -rank - 1).flatten(-rank - 2, -rank - 1)
        return means.transpose(-3, -2).flatten(-3, -2), scales

    def weighted(self, densities: Tensor, log_weights: Tensor) -> Tensor:
        """`joint`, from the log-densities of `gaussians`."""
        densities = torch.unflatten(densities, -1, log_weights.mT.shape[-2:])
        return densities + log_weights.mT[..., None, :, :] if self.components > 1 else densities

    @torch.no_grad()
    def sample(
        self, states: Integer[Tensor, "... batch frames"], generator: torch.Generator | None = None
    ) -> Float[Tensor, "... batch frames features"]:
        """A frame from each of `states`, whose leading dimensions are `batch_shape`."""
        check_optional_tensors(states=states)
        if states.shape[:-2] != self.batch_shape or ((states < 0) | (states >= self.states)).any():
            raise ValueError(
                f"states must be {self.batch_shape} + (batch, frames), from 0 to {self.states - 1}"
            )
        models = torch.arange(states.shape[:-2].numel(), device=states.device)
        rows = (models.view(*self.batch_shape, 1, 1) * self.states + states).flatten()
        weights = self.weights().exp().flatten(0, -2)[rows]
        gaussians = rows * self.components + weights.multinomial(1, generator=generator)[:, 0]
        means = self.means.flatten(0, -2)[gaussians]
        owners = rows // self.states if self.form.shared else gaussians
        scales = self.scales.flatten(0, -self.form.rank - 1)[owners]
        noise = torch.empty_like(means).normal_(generator=generator)
        return (means + self.form.colour(scales, noise)).view(*states.shape, self.features)

    def extra_repr(self) -> str:
        return f"{self.states=}, {self.features=}, {self.components=}, {self.covariance=}".replace(
            "self.", ""
        )


class Mixed(NamedTuple):
    scores: Tensor  # log p(x | state)
    odds: Tensor | None = None  # of the components, if there are several
    total: Tensor | None = None  # of those odds


def mix(joint: Tensor) -> Mixed:
    """Sum `GaussianMixture.joint` over the components."""
    if joint.shape[-2] == 1:
        return Mixed(joint.squeeze(-2))
    # `logsumexp` is several times slower where exp underflows, as it does for most components.
    peak = joint.detach().amax(-2, keepdim=True).clamp(min=torch.finfo(joint.dtype).min)
    odds = (joint - peak).clamp(min=-60).exp()
    total = odds.sum(-2, keepdim=True)
    return Mixed((total.log() + peak).squeeze(-2), odds, total)
