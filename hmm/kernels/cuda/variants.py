"""Which compiled kernels an operator needs, and whether they may run."""

from typing import NamedTuple

import torch
from torch import Tensor

from hmm.kernels.cuda import large, small
from hmm.kernels.cuda.probe import probe
from hmm.kernels.operands import Operands, run_on_chains
from seqbatch.kernels.verdicts import passes


class Variant(NamedTuple):
    """All that makes Triton compile an operator's kernels anew."""

    name: str
    tiles: small.Tiles | large.Tiles
    dtype: torch.dtype
    length_dtype: torch.dtype | None
    final: bool

    def run(self, operands: Operands, *rest: Tensor) -> tuple[Tensor, ...]:
        if isinstance(self.tiles, small.Tiles):
            return getattr(small, self.name)(operands, *rest, self.tiles)
        return run_on_chains(large, self.name, operands, *rest, tiles=self.tiles)


def verified_variant(name: str, c: Operands, *rest: Tensor) -> Variant | None:
    """None if the plain loop must run."""
    models, batch, frames, _ = c.emission.shape
    strides = rest[0].stride() if rest else ()
    if max(models * batch, frames, *strides) >= 2**31:  # the kernels take these in 32 bits
        return None
    variant = variant_of(name, c)
    return variant if passes("the HMM recursions", probe, variant, c.emission.device) else None


def variant_of(name: str, c: Operands) -> Variant:
    emission = c.emission
    if not small.fits(emission):  # `as_chains` fills in the lengths and the final weights
        return Variant(name, large.tiles_of(name, emission), emission.dtype, torch.int64, True)
    length_dtype = None if c.lengths is None else c.lengths.dtype
    tiles = small.tiles_of(name, emission)
    return Variant(name, tiles, emission.dtype, length_dtype, c.final is not None)
