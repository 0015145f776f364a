"""The noise and the particle filter against their definitions, on small random inputs."""

from typing import NamedTuple

import torch
from torch import Tensor

from diffnet.kernels import plain_filter, plain_noise
from diffnet.kernels.arguments import START, Filtered, Filtering
from diffnet.kernels.cuda.filter import fits, run_filter
from diffnet.kernels.cuda.noise import fill_noise
from diffnet.kernels.cuda.tiles import tile_size
from seqbatch.kernels.verdicts import compare, passes

_TOLERANCE = 2e-4
_THRESHOLD = 0.5
_MARGIN = 1e-3  # more than rounding can move a resampling's offset or threshold
_COUNTS = 4, 4, 0, 1, 4, 3, 4, 2


class FilterVariant(NamedTuple):
    paths: int  # in a tile
    nodes: int
    dtype: torch.dtype
    offset_dtype: torch.dtype


def noise_verified(keys: Tensor) -> bool:
    return passes("the noise", probe_noise, keys.dtype, keys.device)


def filter_verified(push: Tensor, offsets: Tensor) -> bool:
    _, _, paths, hidden = push.shape
    variant = FilterVariant(tile_size(paths), tile_size(hidden), push.dtype, offsets.dtype)
    return fits(push) and passes("the particle filter", probe_filter, variant, push.device)


def probe_noise(key_dtype: torch.dtype, device: torch.device) -> None:
    seed, keys = torch.tensor(0x1234_5678_9ABC_DEF), torch.tensor([0, -7, 2**40 + 1]).to(key_dtype)
    expected = torch.empty(len(keys), 7, 30, dtype=torch.float32)
    found = torch.full_like(expected, torch.nan, device=device)
    plain_noise.fill(seed, keys, START, expected)
    fill_noise(seed.to(device), keys.to(device), START, found)
    compare("noise", found, expected, _TOLERANCE)


def probe_filter(variant: FilterVariant, device: torch.device) -> None:
    f = filtering_for(variant)
    expected, clear = filtered_by_definition(f)
    found = _blank(f, variant.dtype, device)
    run_filter(Filtering._make(tensor.to(device) for tensor in f), _THRESHOLD, found)
    for name, one, other in zip(Filtered._fields, found, expected, strict=True):
        compare(name, one.cpu()[clear], other[clear], _TOLERANCE)


def filtered_by_definition(f: Filtering) -> tuple[Filtered, Tensor]:
    """In float64, and which sequences have no resampling so close that rounding could flip it."""
    exact = Filtering._make(t.double() if t.is_floating_point() else t for t in f)

    def shifted(by: float) -> Filtered:
        out = _blank(f, torch.float64, f.push.device)
        plain_filter.run(exact._replace(offsets=exact.offsets + by), _THRESHOLD + by, out)
        return out

    return shifted(0), (shifted(-_MARGIN).parents == shifted(_MARGIN).parents).all((1, 2))


def filtering_for(variant: FilterVariant) -> Filtering:
    """Two networks' ragged sequences, whose paths and nodes nearly fill their tiles."""
    generator = torch.Generator().manual_seed(0)
    sequences, steps = len(_COUNTS), max(_COUNTS)
    paths, hidden = variant.paths - 3, variant.nodes - 3

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, dtype=variant.dtype)

    unit, readout = hidden**-0.5, normal(2, 3, hidden)
    return Filtering(
        start=normal(sequences, paths, hidden),
        push=normal(sequences, steps, paths, hidden),
        evidence=2 * unit * normal(sequences, steps, hidden),
        tilt=unit / 3 * normal(sequences, steps, hidden),
        recurrent=unit * normal(2, hidden, hidden),
        curvature=readout.mT @ readout / hidden,
        steps=normal(sequences, steps, 4).sigmoid(),
        counts=torch.tensor(_COUNTS),
        offsets=normal(sequences, steps).sigmoid().to(variant.offset_dtype),
    )


def _blank(f: Filtering, dtype: torch.dtype, device: torch.device) -> Filtered:
    """Filled with what no filter gives, so that a number that is never written is noticed."""
    sequences, steps, paths, hidden = f.push.shape
    particles = sequences, steps + 1, paths
    shapes = (sequences, steps), (*particles, hidden), particles, particles
    floats = [torch.full(shape, torch.nan, dtype=dtype, device=device) for shape in shapes]
    return Filtered._make([*floats, torch.full((sequences, steps, paths), -1, device=device)])
