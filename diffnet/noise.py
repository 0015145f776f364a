"""The random numbers of one call, as a function of its seed and each sequence's key."""

import math
from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

from diffnet.kernels import START, keyed_noise
from diffnet.process import Process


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

    shape: tuple[int, ...]  # (..., batch): the networks and the sequences, broadcast together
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


def noise_for(model: Process, draw: Draw, *shapes: tuple[int, ...]) -> Noise:
    """For the model's networks on sequences of these `(..., batch)` shapes."""
    if draw.paths < 1:
        raise ValueError(f"paths must be at least 1, not {draw.paths}")
    shape, like = _broadcast((*model.batch_shape, 1), *shapes), model.log_dispersion
    source = like.device if draw.generator is None else draw.generator.device
    seed = torch.randint(2**62, (), generator=draw.generator, device=source).to(like.device)
    if draw.keys is None:
        networks = torch.arange(0, math.prod(shape[:-1]) << 32, 1 << 32, device=like.device)
        keys = networks.unsqueeze(1) + torch.arange(shape[-1], device=like.device)
    else:
        keys = draw.keys.to(like.device, torch.int64).expand(shape)
    return Noise(shape, draw.paths, seed, keys.flatten(), like.dtype)


def resampling_offsets(seed: Tensor, keys: Tensor, first: int, steps: int) -> Tensor:
    """One uniform number for each sequence and step."""
    return torch.special.ndtr(
        keyed_noise(seed + int(Use.RESAMPLING), keys, first, steps, 1)[..., 0]
    )


def _broadcast(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """`torch.broadcast_shapes` without its half-second import of sympy."""
    result = [1] * max(len(shape) for shape in shapes)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if size != 1 and result[axis] not in (1, size):
                raise ValueError(
                    "batch_shape, x and times do not broadcast: "
                    + ", ".join(str(tuple(shape)) for shape in shapes)
                )
            result[axis] = result[axis] if size == 1 else size
    return tuple(result)
