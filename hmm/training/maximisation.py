"""The M step of Baum-Welch, and the parameters in the form that the next E step takes."""

import torch
from torch import Tensor

from hmm.base import MarkovModel
from hmm.emissions.covariance import linear
from hmm.emissions.mixture import GaussianMixture
from hmm.training import moments
from hmm.training.moments import Moments, VariancePrior
from seqbatch.kernels import kernel_name


class Maximiser:
    """Updates `mixture`, and the distributions of `model`, in place."""

    def __init__(self, model: MarkovModel, mixture: GaussianMixture, origin: Tensor) -> None:
        self.mixture, self.distributions, self.origin = mixture, model._distributions(), origin
        self.log_probabilities = model._log_probabilities()

    def joint(self, powers: Tensor, states: Tensor | None) -> Tensor:
        return self.mixture.joint(powers, self.origin, states)

    def step(
        self, counts: list[Tensor], sums: Moments, variance: VariancePrior, settled: Tensor | None
    ) -> Tensor:
        """Returns each model's new log prior. Those that are `settled` stay as they are."""
        parameters = [*self.mixture.parameters(), *(each.logits for each in self.distributions)]
        kept = {} if settled is None else {each: each[settled] for each in parameters}
        moments.estimate(self.mixture, sums, variance)
        for distribution, count in zip(self.distributions, counts, strict=True):
            distribution.estimate(count)
        for parameter, values in kept.items():
            parameter[settled] = values
        self.log_probabilities = [distribution() for distribution in self.distributions]
        total = moments.log_prior(self.mixture, variance)
        for distribution in self.distributions:
            total += distribution.log_prior().reshape(*total.shape, -1).sum(-1)
        return total


class FusedMaximiser(Maximiser):
    """The same in one Triton launch, for an `HMM` of diagonal Gaussians."""

    def __init__(self, model: MarkovModel, mixture: GaussianMixture, origin: Tensor) -> None:
        super().__init__(model, mixture, origin)
        self.log_weights, self.coefficients = mixture.weights(), torch.empty(0)
        self.log_prior = origin.new_empty(*mixture.batch_shape, mixture.states)

    def joint(self, powers: Tensor, states: Tensor | None) -> Tensor:
        if not self.coefficients.numel():
            gaussians = self.mixture.gaussians(self.origin)
            self.coefficients = self.mixture.form.coefficients(powers, *gaussians).contiguous()
        return self.mixture.weighted(linear(powers, self.coefficients), self.log_weights)

    def step(
        self, counts: list[Tensor], sums: Moments, variance: VariancePrior, settled: Tensor | None
    ) -> Tensor:
        from hmm.kernels.cuda.m_step import m_step

        mixture, (states, components, features) = self.mixture, sums.sums.shape[-3:]
        categoricals = [
            (count.contiguous(), each.evenly, each.logits, logs, float(each.prior))
            for each, count, logs in zip(
                self.distributions, counts, self.log_probabilities, strict=True
            )
        ]
        weights = mixture.weights
        with torch.cuda.device_of(self.origin):
            m_step[(self.log_prior.numel(),)](
                *(*categoricals[0], *categoricals[1], sums.powers.transpose(-3, -2).contiguous()),
                *(weights.evenly, weights.logits, self.log_weights, float(weights.prior)),
                *(tensor.contiguous() for tensor in (self.origin, *variance)),
                *(mixture.means, mixture.scales, self.coefficients),
                *(settled, self.log_prior, states, components, features, sums.partial),
                *(1 << (size - 1).bit_length() for size in (states, components, features)),
                num_warps=1 if max(states, features) <= 256 else 4,
            )
        return self.log_prior.sum(-1)


def maximiser_for(model: MarkovModel, mixture: GaussianMixture, origin: Tensor) -> Maximiser:
    distributions = *model._distributions(), mixture.weights
    tensors: list[Tensor] = [mixture.means, mixture.scales]
    tensors += [tensor for each in distributions for tensor in (each.logits, each.evenly)]
    fused = (
        kernel_name(origin.device) == "triton"
        and mixture.covariance == "diagonal"
        and len(model._distributions()) == 2  # word models have moves instead
        and all(tensor.is_contiguous() for tensor in tensors)
    )
    return (FusedMaximiser if fused else Maximiser)(model, mixture, origin)
