"""The diffusion network as a model of observed sequences."""

from typing import NamedTuple

import torch
from jaxtyping import Float, Integer, Real
from torch import Tensor

from diffnet.dynamics import Dynamics
from diffnet.kernels import Recursion, plain
from diffnet.likelihood import checked_estimate, log_density, operands_of
from diffnet.likelihood.operands import check_operands
from diffnet.likelihood.stages import Stages
from diffnet.noise import Draw
from seqbatch.checks import check_optional_tensors

Observations = Float[Tensor, "... batch frames observed"]
Lengths = Integer[Tensor, "..."] | None
Times = Real[Tensor, "..."] | None
Keys = Integer[Tensor, "..."] | None
Scores = Float[Tensor, "... batch"]


class WeightedPaths(NamedTuple):
    states: Tensor  # (..., batch, paths, frames, hidden); meaningless in the padding
    weights: Tensor  # (..., batch, paths): w / Σ w


class DiffusionNetwork(Dynamics):
    """A diffusion network (Movellan and Mineiro) and the likelihood of its observed nodes.

    See `Dynamics` and `Process` for the arguments. The methods here all take:

        x: `(..., batch, frames, observed)`. The leading dimensions broadcast with `batch_shape`.
        lengths: `(..., batch)`, if sequences differ in length. The padding may hold anything.
        times: `(frames,)` or `(..., batch, frames)`, increasing. By default frames are `dt` apart.
        paths: The number of hidden paths drawn for each sequence.
        generator: Gives the seed of the paths.
        keys: `(..., batch)` whole numbers. A sequence's paths depend on the seed and its key
            alone. By default the key is its network's number · 2³² + its own number in the batch.
            Frozen clocks that are given the same `x` share their paths, by that second number.

    Example:
        >>> net = DiffusionNetwork(observed=62, hidden=5, batch_shape=(4,))
        >>> net.log_prob(torch.randn(8, 10, 62)).shape
        torch.Size([4, 8])
    """

    def log_prob(
        self,
        x: Observations,
        lengths: Lengths = None,
        times: Times = None,
        paths: int = 20,
        *,
        generator: torch.Generator | None = None,
        keys: Keys = None,
    ) -> Scores:
        """The log-density of each sequence's steps, by eq. 8. Its gradient is eq. 15.

        Fit and classify with this. It includes the first frame if the network learns its start.
        """
        return log_density(self, x, lengths, times, _draw(paths, generator, keys))

    forward = log_prob

    def log_likelihood(
        self,
        x: Observations,
        lengths: Lengths = None,
        times: Times = None,
        paths: int = 20,
        *,
        generator: torch.Generator | None = None,
        keys: Keys = None,
    ) -> Scores:
        """The log of eq. 8: the density relative to a network with no drift and the same start.

        Its gradient is eq. 15. It refuses to give one for a learned dispersion.
        """
        operands = operands_of(self, x, lengths, times, _draw(paths, generator, keys), ratio=True)
        return checked_estimate(self, *operands)[0]

    @torch.no_grad()
    def effective_paths(
        self,
        x: Observations,
        lengths: Lengths = None,
        times: Times = None,
        paths: int = 20,
        *,
        generator: torch.Generator | None = None,
        keys: Keys = None,
    ) -> Scores:
        """(Σ w)² / Σ w², from 1 to `paths`. Near 1, a single path decides eqs. 8 and 15."""
        operands = operands_of(self, x, lengths, times, _draw(paths, generator, keys))
        value, weights = checked_estimate(self, *operands)
        return weights.square().sum(-1).reciprocal().view_as(value)

    @torch.no_grad()
    def hidden_paths(
        self,
        x: Observations,
        lengths: Lengths = None,
        times: Times = None,
        paths: int = 20,
        *,
        generator: torch.Generator | None = None,
        keys: Keys = None,
    ) -> WeightedPaths:
        """The paths of eq. 7 that the other methods draw from the same seed, and their weights.

        To keep them, this runs the plain torch loop.
        """
        with self.full_precision():
            recursion, shape = self.recursion(x, lengths, times, _draw(paths, generator, keys))
            noise = plain.draw_noise(recursion, paths)
            states = plain.hidden_paths(recursion, noise).transpose(1, 2)[:, :, : x.shape[-2]]
            weights = plain.weigh_paths(recursion, noise).weights
            return WeightedPaths(states.unflatten(0, shape), weights.view(*shape, paths))

    def recursion(
        self, x: Tensor, lengths: Tensor | None, times: Tensor | None, draw: Draw
    ) -> tuple[Recursion, tuple[int, ...]]:
        """The kernels' arguments for a batch, and its `(..., batch)` shape."""
        o, options = operands_of(self, x, lengths, times, draw)
        check_operands(o, options)
        data, definition = self.sequences(x, lengths, times), Stages(o, options)
        return definition.recursion(o, data, definition.timing(data))[0], definition.shape


def _draw(paths: int, generator: torch.Generator | None, keys: Tensor | None) -> Draw:
    check_optional_tensors(keys=keys)
    return Draw(paths, generator, keys)
