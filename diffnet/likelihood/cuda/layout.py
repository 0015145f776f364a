"""Where the kernels find things: their sizes, broadcast operands, and the table of steps."""

import hashlib
from functools import cache
from typing import NamedTuple

import triton
import triton.language as tl
from triton.language import tensor

from diffnet.kernels.cuda.tiles import load_tile


class Sizes(NamedTuple):
    """What a kernel is told at each launch, and gathers as `D`."""

    hidden: int
    observed: int
    nodes: int
    sources: int  # of the hidden nodes' noise
    start_sources: int
    paths: int
    chunk: int  # paths in a tile that are of one sequence
    group: int  # sequences in that tile, at most 16


class Tiles(NamedTuple):
    """What a kernel is compiled for."""

    width: int  # of a tile of hidden nodes or of sources
    columns: int  # of it that may be in use: all, or 8
    features: int  # in a tile of observed nodes
    step_rows: int  # steps or frames in a tile
    sum_rows: int  # steps in a tile of `parameters_kernel`
    rows: int  # paths in a tile
    warps: int  # that share it
    # A loop that might repeat makes registers spill, even if it then runs once.
    wide: bool  # the observed nodes take several tiles
    chunked: bool  # a sequence's paths do
    lateral: bool
    diagonal: bool
    uniform: bool  # all sequences take the same steps
    own_dispersion: bool  # each network has one


# The columns of `timing`, which has a row for each step of each sequence.
TIMING = (
    "DECAY", "GAIN", "SPREAD",  # of the hidden nodes
    "PUSH",  # their gain / spread, or 0 if no observation depends on this step
    "REACH",  # gain / spread of the observed nodes, or 0 in the padding
    "OBSERVED_DECAY", "INVERSE_SPREAD", "INVERSE_INTERVAL",
    "COMMON",  # the part of log w that all paths share
    "PRESENT",  # 1 if the frame before the step is no padding
)  # fmt: skip


@cache
class Constants:
    """`Tiles` and the columns of `TIMING` as one constant argument, `C`.

    At every launch, Triton would take a tuple apart and compare each global constant.
    """

    def __init__(self, tiles: Tiles) -> None:
        columns = {name: column for column, name in enumerate(TIMING)} | {"TIMING": len(TIMING)}
        self._values = tiles._asdict() | columns
        vars(self).update({name: tl.constexpr(value) for name, value in self._values.items()})

    def __repr__(self) -> str:
        """What Triton's cache of compiled kernels knows it by."""
        return hashlib.sha256(repr(self._values).encode()).hexdigest()[:16]


@triton.jit
def row_of(network: tensor, repeat: tensor, count: tensor) -> tensor:
    """See `sizes.repetition`. It is 64 bits wide, as are the offsets that are made from it."""
    return (network // repeat % count).to(tl.int64)


@triton.jit
def inverse_dispersion(
    log_dispersion: tensor, net: tensor, o: tensor, D: tl.tuple, C: tl.constexpr
) -> tensor:
    if C.own_dispersion:
        log_dispersion += net * D.observed
    return tl.exp(-tl.load(log_dispersion + o, o < D.observed, 0.0))


@triton.jit
def recurrent_of(weight: tensor, D: tl.tuple, C: tl.constexpr) -> tensor:
    h = tl.arange(0, C.width)
    return load_tile(weight, D.nodes, h, D.hidden, h, D.hidden)


@triton.jit
def sensing_of(weight: tensor, o: tensor, D: tl.tuple, C: tl.constexpr) -> tensor:
    return load_tile(weight + D.hidden, D.nodes, tl.arange(0, C.width), D.hidden, o, D.observed)


@triton.jit
def readout_of(weight: tensor, o: tensor, D: tl.tuple, C: tl.constexpr) -> tensor:
    h = tl.arange(0, C.width)
    return load_tile(weight + D.hidden * D.nodes, D.nodes, o, D.observed, h, D.hidden)


@triton.jit
def lateral_of(weight: tensor, to: tensor, of: tensor, D: tl.tuple) -> tensor:
    return load_tile(weight + D.hidden * (D.nodes + 1), D.nodes, to, D.observed, of, D.observed)
