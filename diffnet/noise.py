"""The random numbers of one call, as a function of its seed and each sequence's key."""

import math
from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

from diffnet.kernels import START, keyed_noise
from diffnet.kernels.arguments import Shape, broadcast
from diffnet.kernels.checks import check_paths
from diffnet.process import Process
from diffnet.steps import moved
from seqbatch.checks import is_transformed


class Resampling(NamedTuple):
    threshold: float = 0.5  # resample when the effective share of the paths falls below it
    guided: bool = True  # steer the paths by frames that are yet to come


class Draw(NamedTuple):
    """Which hidden paths to draw."""

    paths: int
    generator: torch.Generator | None = None  # gives the seed
    keys: Tensor | None = None  # (..., batch): each sequence's stream of noise
    resampling: Resampling | None = None  # None for eq. 8


class Use(IntEnum):
    """What is added to the seed, to give each use numbers of its own."""

    HIDDEN, OBSERVED, RESAMPLING, PILOT = range(4)


class Noise(NamedTuple):
    """Seed and keys stay tensors, so that the host never waits for the device."""

    shape: Shape  # (..., batch): the networks and the sequences, broadcast together
    paths: int
    seed: Tensor
    keys: Tensor  # flat
    dtype: torch.dtype

    def normal(self, use: Use, step: int, sources: int) -> Tensor:
        """`(*shape, paths, sources)`."""
        noise = keyed_noise(self.seed + int(use), self.keys, step, 1, self.paths * sources)
        return noise.view(*self.shape, self.paths, sources).to(self.dtype)

    def of_start(self, sources: int) -> Tensor:
        """Each path gets its own equally likely slice of the first source's range.

        Eq. 8 stays unbiased, and a few paths no longer miss a whole stretch of starts by chance.
        """
        noise = self.normal(Use.HIDDEN, START, sources)
        slices = torch.arange(self.paths, device=noise.device).unsqueeze(1)
        quantiles = (slices + torch.special.ndtr(noise[..., :1])) / self.paths
        return torch.cat([torch.special.ndtri(quantiles.clamp(1e-7, 1 - 1e-7)), noise[..., 1:]], -1)


def noise_for(model: Process, draw: Draw, *shapes: Shape) -> Noise:
    """For the model's networks on sequences of these `(..., batch)` shapes."""
    check_paths(draw.paths)
    shape, like = broadcast((*model.batch_shape, 1), *shapes), model.log_dispersion
    seed, keys = draw_seed(draw.generator, like.device), keys_for(draw.keys, shape, like.device)
    return Noise(shape, draw.paths, seed, keys, like.dtype)


def draw_seed(generator: torch.Generator | None, device: torch.device) -> Tensor:
    """A CUDA graph draws it afresh at each replay, but cannot call a generator on the CPU."""
    if is_transformed():  # `vmap` would refuse a random number, or make one for each index
        with torch._C._DisableFuncTorch():
            return _draw_seed(generator, device)
    return _draw_seed(generator, device)


def _draw_seed(generator: torch.Generator | None, device: torch.device) -> Tensor:
    if generator is None or generator.device.type == device.type:
        return torch.randint(2**62, (), generator=generator, device=device)
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        raise ValueError("in a CUDA graph, a generator on the CPU would repeat its first paths")
    return moved(torch.randint(2**62, (), generator=generator, device=generator.device), device)


def keys_for(keys: Tensor | None, shape: Shape, device: torch.device) -> Tensor:
    """One for each sequence, flat."""
    if keys is not None:
        return moved(keys.long(), device).expand(shape).flatten()
    networks = torch.arange(math.prod(shape[:-1]), device=device) << 32
    return (networks.unsqueeze(1) + torch.arange(shape[-1], device=device)).flatten()


def resampling_offsets(seed: Tensor, keys: Tensor, first: int, steps: int) -> Tensor:
    """One uniform number for each sequence and step."""
    return torch.special.ndtr(
        keyed_noise(seed + int(Use.RESAMPLING), keys, first, steps, 1)[..., 0]
    )
