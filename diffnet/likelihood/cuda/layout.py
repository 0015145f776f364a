"""Where the kernels find things: their fixed sizes, broadcast operands, and the table of steps."""

import hashlib
from functools import cache
from typing import Any, NamedTuple

import triton
import triton.language as tl
from triton.language import tensor

from diffnet.kernels.cuda.tiles import load_tile


class Sizes(NamedTuple):
    """What a kernel is compiled for."""

    hidden: int
    observed: int
    nodes: int
    sources: int  # of the hidden nodes' noise
    start_sources: int
    paths: int
    width: int  # of a tile of hidden nodes or of sources
    features: int  # in a tile of observed nodes
    step_rows: int  # steps or frames in a tile
    sum_rows: int  # steps in a tile of `parameters_kernel`
    rows: int  # paths in a tile
    chunk: int  # of them from one sequence
    group: int  # sequences in it, at most 16
    warps: int  # that share it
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
    """`Sizes` and the columns of `TIMING` as one constant argument, `C`.

    At every launch, Triton would take a tuple apart and compare each global constant.
    """

    def __init__(self, sizes: Sizes) -> None:
        columns = {name: column for column, name in enumerate(TIMING)} | {"TIMING": len(TIMING)}
        self._values = sizes._asdict() | columns
        vars(self).update({name: tl.constexpr(value) for name, value in self._values.items()})

    def __repr__(self) -> str:
        """What Triton's cache of compiled kernels knows it by."""
        return hashlib.sha256(repr(self._values).encode()).hexdigest()[:16]


# Whole numbers that change from call to call must not each compile a kernel of their own.
_COUNTS = [
    f"{operand}_{field}"
    for operand in ("net", "x", "lengths", "times", "keys")
    for field in ("repeat", "count", "batch")
] + ["batch", "steps", "parts", "up_network", "up_sequence", "total"]


def kernel(function: object) -> Any:
    return triton.jit(function, do_not_specialize=_COUNTS)


@triton.jit
def row_of(network: tensor, repeat: tensor, count: tensor) -> tensor:
    """See `sizes.repetition`. It is 64 bits wide, as are the offsets that are made from it."""
    return (network // repeat % count).to(tl.int64)


@triton.jit
def inverse_dispersion(log_dispersion: tensor, net: tensor, o: tensor, C: tl.constexpr) -> tensor:
    if C.own_dispersion:
        log_dispersion += net * C.observed
    return tl.exp(-tl.load(log_dispersion + o, o < C.observed, 0.0))


@triton.jit
def recurrent_of(weight: tensor, C: tl.constexpr) -> tensor:
    h = tl.arange(0, C.width)
    return load_tile(weight, C.nodes, h, C.hidden, h, C.hidden)


@triton.jit
def sensing_of(weight: tensor, o: tensor, C: tl.constexpr) -> tensor:
    return load_tile(weight + C.hidden, C.nodes, tl.arange(0, C.width), C.hidden, o, C.observed)


@triton.jit
def readout_of(weight: tensor, o: tensor, C: tl.constexpr) -> tensor:
    h = tl.arange(0, C.width)
    return load_tile(weight + C.hidden * C.nodes, C.nodes, o, C.observed, h, C.hidden)


@triton.jit
def lateral_of(weight: tensor, to: tensor, of: tensor, C: tl.constexpr) -> tensor:
    return load_tile(weight + C.hidden * (C.nodes + 1), C.nodes, to, C.observed, of, C.observed)
