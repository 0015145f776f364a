"""Which operands the kernels take, and the tiles that they cut them into."""

import math
from typing import Any

import torch

from diffnet.kernels.arguments import Shape
from diffnet.kernels.cuda.tiles import tile_size
from diffnet.likelihood.cuda.layout import Sizes, Tiles
from diffnet.likelihood.operands import Operands, Options, shape_of

_FEW_SEQUENCES = 512


def supports(o: Operands, options: Options) -> bool:
    frames, observed = o.x.shape[-2:]
    return (
        o.x.dtype == torch.float32
        and not torch.version.hip  # AMD's tensor cores lack tf32x3
        and options.threshold is None
        and frames > 1
        # Wider tiles would outgrow a program's shared memory.
        and width_of(o) <= (64 if _has_tensor_cores(o.x.device) else 32)
        # Programs, a network's frames, its weights and its noise are counted in 32 bits.
        and 0 < math.prod(shape_of(o)) * frames < 2**30
        and observed < 2**15
        and options.paths < 2**24
        and None not in repetitions(o)
    )


def sizes_of(o: Operands, options: Options, tiles: Tiles) -> Sizes:
    (hidden, sources), observed, paths = o.hidden_dispersion.shape, o.x.shape[-1], options.paths
    return Sizes(
        hidden=hidden,
        observed=observed,
        nodes=hidden + observed,
        sources=sources,
        start_sources=_start_sources(o),
        paths=paths,
        chunk=min(paths, tiles.rows),
        group=min(max(tiles.rows // paths, 1), 16),
    )


def tiles_of(o: Operands, options: Options) -> Tiles:
    """There are few choices, because each new one takes long to compile."""
    width, observed = width_of(o), o.x.shape[-1]
    small = width > 32 or not _has_tensor_cores(o.x.device)  # or registers would spill
    # Three sequences of 20 paths fill 64 rows, but few sequences need more, smaller programs.
    few = math.prod(shape_of(o)) < _FEW_SEQUENCES and options.paths <= 32
    rows = 32 if small or few else 64
    # A loop over tiles of 64 features would spill too.
    features = 64 if 32 < observed <= 64 and not small else 32
    return Tiles(
        width=width,
        columns=8 if _columns(o) <= 8 else width,
        features=features,
        step_rows=64,
        sum_rows=16 if small else 32,
        rows=rows,
        warps=8 if small else 4 if rows * width > 1024 else 2,
        wide=observed > features,
        chunked=options.paths > rows,
        lateral=options.lateral,
        diagonal=options.diagonal,
        uniform=o.lengths is None and o.times is None,
        own_dispersion=o.log_dispersion.ndim > 1,
    )


def repetitions(o: Operands) -> list[Any]:
    """The `repetition` of the networks, x, the lengths, the times and the keys."""
    leading = shape_of(o)[:-1]
    operands = (o.bias, 1), (o.x, 3), (o.lengths, 1), (o.times, 2), (o.keys, 1)
    return [repetition(() if t is None else t.shape[:-own], leading) for t, own in operands]


def repetition(own: Shape, leading: Shape) -> tuple[int, int] | None:
    """(repeat, count), if broadcasting `own` to `leading` gives network n row n // repeat % count.

    That fails only if a broadcast dimension lies between two that are not.
    """
    count, repeat = math.prod(own), 1
    if count in (1, math.prod(leading)):
        return repeat, count
    while own[-1] == 1:
        own, leading, repeat = own[:-1], leading[:-1], repeat * leading[-1]
    while own[0] == 1:
        own = own[1:]
    return (repeat, count) if tuple(own) == leading[-len(own) :] else None


def _has_tensor_cores(device: torch.device) -> bool:
    """Triton uses them from sm_80 on. Its interpreter takes CPU tensors."""
    return device.type != "cuda" or torch.cuda.get_device_capability(device) >= (8, 0)


def _start_sources(o: Operands) -> int:
    return o.hidden_mean.shape[-1] if o.hidden_spread is None else o.hidden_spread.shape[1]


def width_of(o: Operands) -> int:
    return tile_size(_columns(o))


def _columns(o: Operands) -> int:
    return int(max(*o.hidden_dispersion.shape, _start_sources(o)))
