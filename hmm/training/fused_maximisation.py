"""The M step in one Triton launch, for an `HMM` of diagonal Gaussians, and its probe."""

import copy
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hmm.base import MarkovModel
from hmm.categorical import Categorical
from hmm.emissions.covariance import linear
from hmm.emissions.mixture import GaussianMixture
from hmm.kernels.cuda.m_step import m_step
from hmm.model import HMM
from hmm.topology import Topology
from hmm.training.maximisation import Maximiser
from hmm.training.moments import Moments, VariancePrior
from seqbatch.kernels import note_kernel
from seqbatch.kernels.verdicts import compare, passes

_TOLERANCE = 1e-4


class Variant(NamedTuple):
    tile: int
    partial: bool
    settled: bool
    dtypes: tuple[torch.dtype, ...]  # of the mixture, the chain, and the chain's two counts


class FusedMaximiser(Maximiser):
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
        variant = self.variant(counts, sums, settled)
        if passes("the M step", probe, variant, self.origin.device):
            note_kernel("triton")
            return self.launch(counts, sums, variance, settled, variant.tile)
        note_kernel("torch")
        log_prior = super().step(counts, sums, variance, settled)
        self.log_weights, self.coefficients = self.mixture.weights(), torch.empty(0)
        self.log_prior.zero_()[..., 0] = log_prior  # which a launch keeps for a settled model
        return log_prior

    def variant(self, counts: list[Tensor], sums: Moments, settled: Tensor | None) -> Variant:
        """The sums and the variance prior are float64, as the origin is on CUDA."""
        tile = max(32, 1 << (max(sums.sums.shape[-3:]) - 1).bit_length())  # a warp has 32 lanes
        tensors = self.mixture.means, self.distributions[0].logits, *counts
        dtypes = tuple(tensor.dtype for tensor in tensors)
        return Variant(tile, sums.partial, settled is not None, dtypes)

    def launch(
        self, counts: list[Tensor], sums: Moments, variance: VariancePrior, settled: Tensor | None,
        tile: int,
    ) -> Tensor:  # fmt: skip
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
                *(settled, self.log_prior, states, components, features, sums.partial, tile),
                num_warps=1 if tile <= 256 else 4,
            )
        return self.log_prior.sum(-1)


def probe(variant: Variant, device: torch.device) -> None:
    """One step of two small models, from the moments of random frames."""
    generator = torch.Generator().manual_seed(0)
    model = _random_model(variant, generator)
    _, states, components, features = model.emission.means.shape

    def uniform(*shape: int) -> Tensor:
        return torch.rand((2, *shape), generator=generator, dtype=torch.float64)

    x, origin, typical = 4 * uniform(6, features) - 2, uniform(1, features), uniform(1, 1, features)
    powers = model.emission.form.powers(x, uniform(6, features) < 0.3 if variant.partial else None)
    sums = uniform(states, components, 6) @ powers[:, None]
    first, steps = uniform(states), uniform(states, states).triu()

    def stepped(kind: type[Maximiser], device: torch.device) -> dict[str, Tensor]:
        own = copy.deepcopy(model).to(device)
        maximiser = kind(own, own.emission, origin.to(device))
        maximiser.joint(powers.to(device), None)
        given = (
            [first.to(device, variant.dtypes[2]), steps.to(device, variant.dtypes[3])],
            Moments(origin.to(device), sums.to(device)),
            VariancePrior(typical.to(device) + 1, typical.to(device) + 0.5),
            torch.tensor([False, True], device=device) if variant.settled else None,
        )
        if isinstance(maximiser, FusedMaximiser):
            log_prior = maximiser.launch(*given, variant.tile)
        else:
            log_prior = maximiser.step(*given)
        return {
            "log prior": log_prior[: 1 if variant.settled else 2],  # a settled one keeps its last
            "density": maximiser.joint(powers.to(device), None),
            **dict(zip(("initial", "transition"), maximiser.log_probabilities, strict=True)),
            **dict(own.named_parameters()),
        }

    found, expected = stepped(FusedMaximiser, device), stepped(Maximiser, torch.device("cpu"))
    for name in expected:
        compare(name, found[name], expected[name], _TOLERANCE)


def _random_model(variant: Variant, generator: torch.Generator) -> Any:
    """Two left-right models, whose features nearly fill the tile."""
    states, components, features = 5, 3, min(variant.tile, 512) - 3

    def positive(*shape: int) -> Tensor:
        return 0.5 + torch.rand((2, *shape), generator=generator, dtype=torch.float64)

    with torch.device("meta"):  # or it would draw its means from the caller's generator
        mixture = GaussianMixture(states, features, components, batch_shape=(2,))
    mixture.to_empty(device="cpu").weights = Categorical(positive(states, components), 0.7)
    mixture.means.copy_(positive(states, components, features))
    mixture.scales.copy_(positive(states, components, features))
    topology = Topology(positive(states), positive(states, states).triu())
    model = HMM(mixture, topology, prior=0.3).to(variant.dtypes[1])
    mixture.to(variant.dtypes[0])
    return model
