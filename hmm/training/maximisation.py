"""The M step of Baum-Welch, and the parameters in the form that the next E step takes."""

from torch import Tensor

from hmm.base import MarkovModel
from hmm.emissions.mixture import GaussianMixture
from hmm.training import moments
from hmm.training.moments import Moments, VariancePrior
from seqbatch.kernels import kernel_name, triton_module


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
    if fused and (module := triton_module("hmm.training.fused_maximisation", origin.device)):
        return module.FusedMaximiser(model, mixture, origin)
    return Maximiser(model, mixture, origin)
