"""The kernels against `Stages` in float64, in value and gradient, on small random networks."""

from typing import NamedTuple

import torch
from torch import Tensor

from diffnet.likelihood.cuda.launches import Kernels
from diffnet.likelihood.cuda.layout import Tiles
from diffnet.likelihood.cuda.sizes import tiles_of
from diffnet.likelihood.operands import Gradient, Operands, Options, sum_places
from diffnet.likelihood.stages import Stages
from seqbatch.kernels.verdicts import compare, passes

_VALUE_TOLERANCE, _TOLERANCE = 5e-5, 1e-3
_NETWORKS = 2
_CLOCK_FIELDS = "lengths", "times", "keys", "seed"  # these keep their dtype in the definition


class Variant(NamedTuple):
    tiles: Tiles
    dtypes: tuple[torch.dtype | None, ...]  # of the operands
    ratio: bool
    undriven: bool
    save: bool


class Trial(NamedTuple):
    batch: int
    frames: int
    paths: int
    spare: int  # columns that the nodes leave of their tiles
    leak: float
    hidden_leak: float


def verified(o: Operands, options: Options) -> bool:
    return passes("the diffusion likelihood", probe, variant_of(o, options), o.x.device)


def variant_of(o: Operands, options: Options) -> Variant:
    dtypes = tuple(t if t is None else t.dtype for t in o)
    return Variant(tiles_of(o, options), dtypes, options.ratio, options.undriven, options.save)


def probe(variant: Variant, device: torch.device) -> None:
    generator = torch.Generator().manual_seed(0)
    for trial in _trials(variant.tiles):
        drawn, options = _operands(variant, trial, generator), _options(variant, trial)
        o = Operands._make(t if t is None else t.to(device) for t in drawn)
        exact = Operands._make(
            t if t is None or name in _CLOCK_FIELDS else t.double()
            for name, t in drawn._asdict().items()
        )
        kernels, stages = Kernels(o, options, variant.tiles), Stages(exact, options)
        found, expected = kernels.estimate(o), stages.estimate(exact)
        compare("value", found.value, expected.value, _VALUE_TOLERANCE)
        compare("weight of a path", found.weights, expected.weights, _TOLERANCE)
        if variant.save:
            upstream = torch.randn(_NETWORKS, trial.batch, generator=generator, dtype=torch.float32)
            ours = kernels.gradient(o, upstream.to(device), True, *found[1:])
            theirs = stages.gradient(exact, upstream.double(), True, *expected[1:])
            for (name, one), other in zip(
                _parts(ours, o).items(), _parts(theirs, o).values(), strict=True
            ):
                compare(f"gradient ({name})", one, other, _TOLERANCE)


def _trials(tiles: Tiles) -> list[Trial]:
    """Many steps of few paths, which share a tile if they may; then few steps of many paths."""
    paths = (tiles.rows + 6, 2 * tiles.rows + 1) if tiles.chunked else (9, tiles.rows)
    return [Trial(7, 11, paths[0], 3, 0.4, 0.0), Trial(2, 4, paths[1], 0, 0.0, 0.7)]


def _parts(gradient: Gradient, o: Operands) -> dict[str, Tensor]:
    """Each is compared by itself, so that large numbers in one hide no error in another."""
    parts = {name: place.within(gradient.sums) for name, place in sum_places(o).items()}
    sizes = [len(o.hidden_dispersion), o.x.shape[-1]]
    parts["hidden bias"], parts["observed bias"] = parts.pop("bias").split(sizes, -1)
    to_hidden, to_observed = parts.pop("weight").split(sizes, -2)
    parts["recurrent"], parts["sensing"] = to_hidden.split(sizes, -1)
    parts["readout"], parts["lateral"] = to_observed.split(sizes, -1)
    return parts | {"x": gradient.x, "activity": gradient.activity}


def _options(variant: Variant, trial: Trial) -> Options:
    return Options(
        dt=0.6,
        leak=trial.leak,
        hidden_leak=trial.hidden_leak,
        paths=trial.paths,
        lateral=variant.tiles.lateral,
        diagonal=variant.tiles.diagonal,
        ratio=variant.ratio,
        undriven=variant.undriven,
        threshold=None,
        guided=False,
        save=variant.save,
    )


def _operands(variant: Variant, trial: Trial, generator: torch.Generator) -> Operands:
    tiles, batch, frames = variant.tiles, trial.batch, trial.frames
    hidden, observed = tiles.columns - trial.spare, tiles.features - trial.spare
    if tiles.wide:
        observed += 8
    nodes, sources = hidden + observed, hidden if tiles.diagonal else tiles.columns - 1

    def normal(*shape: int, scale: float = 0.3) -> Tensor:
        return scale * torch.randn(shape, generator=generator, dtype=torch.float32)

    weight = normal(_NETWORKS, nodes, nodes, scale=nodes**-0.5)
    if variant.undriven:
        weight[:, :hidden, hidden:] = 0
    learned = dict(zip(Operands._fields, variant.dtypes, strict=True))["hidden_log_scale"]
    every = Operands(
        x=normal(_NETWORKS, batch, frames, observed),
        bias=normal(_NETWORKS, nodes),
        weight=weight,
        log_dispersion=normal(_NETWORKS, observed) if tiles.own_dispersion else normal(observed),
        hidden_mean=normal(_NETWORKS, hidden) if learned else normal(hidden),
        hidden_log_scale=normal(_NETWORKS, hidden),
        coupling=normal(_NETWORKS, hidden, observed),
        observed_mean=normal(_NETWORKS, observed),
        observed_log_scale=normal(_NETWORKS, observed),
        hidden_spread=normal(hidden, 3),
        hidden_dispersion=normal(hidden).exp().diag()
        if tiles.diagonal
        else normal(hidden, sources),
        hidden_whitening=normal(sources, hidden),
        lengths=torch.tensor([frames, frames - 1, 0, 1, 2, frames, 6])[:batch],
        times=torch.randint(1, 3, (batch, frames), generator=generator).cumsum(1),  # in any dtype
        keys=torch.randint(-(2**62), 2**62, (batch,), generator=generator),
        seed=torch.randint(2**62, (), generator=generator),
    )
    pairs = zip(every, variant.dtypes, strict=True)
    return Operands._make(None if t is None or dtype is None else t.to(dtype) for t, dtype in pairs)
