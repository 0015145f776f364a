"""Up to 128 states: one launch of `sweep`, or for few long sequences a scan in time of three."""

import math
from typing import Any, NamedTuple

import torch
import triton.language as tl
from torch import Tensor

from hmm.kernels.chains import log_normalise
from hmm.kernels.cuda.small_kernels import scan, sweep
from hmm.kernels.operands import Operands

LONG = 512  # frames, past which states may fall so far behind that float32 would blur them
_SCAN_ARCS = 2**18  # sequences · states³ that a large GPU does in the time of one serial step


class Tiles(NamedTuple):
    """What the sizes decide of the compiled kernels."""

    states: int  # rounded up to a power of two
    full: bool  # no state is padding
    long: bool  # α and β are float64
    scanned: bool  # the sequences are cut up and scanned


def tiles_of(name: str, emission: Tensor) -> Tiles:
    models, batch, frames, states = emission.shape
    padded, long = 1 << (states - 1).bit_length(), frames > LONG
    few = models * batch * padded**3 <= _SCAN_ARCS
    return Tiles(padded, states == padded, long, long and few and name != "draw_path")


def fits(emission: Tensor) -> bool:
    """Whether a program's registers hold the transitions and their counts."""
    return emission.shape[-1] <= (128 if emission.dtype == torch.float32 else 64)


def score(c: Operands, tiles: Tiles) -> tuple[Tensor]:
    launch = _Launch(c, tiles)
    if not launch.messages:
        launch.sweep()
    return (launch.scores,)


def forward(c: Operands, tiles: Tiles) -> tuple[Tensor, Tensor]:
    launch, alphas = _Launch(c, tiles), c.emission.new_full(c.emission.shape, -math.inf)
    launch.sweep(alphas=alphas)
    return launch.scores, log_normalise(alphas)


def smooth(c: Operands, tiles: Tiles) -> tuple[Tensor, Tensor, Tensor]:
    models, _, _, states = c.emission.shape
    return _smooth(c, tiles, (models, states, states))


def gradient(c: Operands, weights: Tensor, tiles: Tiles) -> tuple[Tensor, ...]:
    (models, _, _, states), (across, along) = c.emission.shape, weights.stride()
    shape = (models * states * (states + 2),)
    return _smooth(c, tiles, shape, weights=weights, model_stride=across, batch_stride=along)[1:]


def best_path(c: Operands, tiles: Tiles) -> tuple[Tensor, Tensor]:
    return _trace(_Launch(c, tiles, best=True))


def draw_path(c: Operands, uniform: Tensor, tiles: Tiles) -> tuple[Tensor, Tensor]:
    return _trace(_Launch(c, tiles), uniform=uniform.contiguous())


def _smooth(
    c: Operands, tiles: Tiles, shape: tuple[int, ...], **more: Any
) -> tuple[Tensor, Tensor, Tensor]:
    launch, emission = _Launch(c, tiles, backward=True), c.emission
    _, batch, frames, states = emission.shape
    alphas = emission.new_empty(emission.shape, dtype=launch.carry)
    posteriors = alphas if alphas.dtype == emission.dtype else emission.new_empty(emission.shape)
    # Each program has counts of its own, so no sum depends on the order in which programs run.
    # There are never so many that these outweigh half the emissions.
    parts = max(1, min(launch.blocks(), batch * frames // (2 * states + 4)))
    counts = emission.new_empty(parts, *shape)
    launch.sweep(parts, alphas=alphas, posteriors=posteriors, counts=counts, **more)
    return launch.scores, posteriors, counts.sum(0) if parts > 1 else counts[0]


def _trace(launch: "_Launch", **more: Any) -> tuple[Tensor, Tensor]:
    emission = launch.emission
    paths = emission.new_empty(emission.shape[:3], dtype=torch.int64)
    launch.sweep(alphas=emission.new_empty(emission.shape, dtype=launch.carry), paths=paths, **more)
    return launch.scores, paths


class _Launch:
    """The arguments of `sweep`. Where it pays, the sequences are first cut up and scanned."""

    def __init__(
        self, c: Operands, tiles: Tiles, best: bool = False, backward: bool = False
    ) -> None:
        self.emission, self.best = c.emission, best
        self.models, batch, frames, states = c.emission.shape
        self.padded = padded = tiles.states
        self.states = None if tiles.full else states
        self.block = max(1, min(512 // padded**2, 64 // padded))
        self.carry = torch.float64 if tiles.long else c.emission.dtype
        self.tensors, shared = _compact(c)
        self.sizes, self.rows = (shared, batch, frames), batch
        self.scores = c.emission.new_empty(self.models, batch)
        self.messages: dict[str, Any] = {}
        if tiles.scanned:
            self._scan(backward)

    def blocks(self, starts: int = 1) -> int:
        return -(-self.rows * starts // self.block)

    def sweep(self, parts: int | None = None, **more: Any) -> None:
        self._sweep(parts or self.blocks(), **(self.messages or {"scores": self.scores}), **more)

    def _sweep(self, parts: int, **more: Any) -> None:
        carry = tl.float64 if self.carry == torch.float64 else tl.float32
        with torch.cuda.device_of(self.emission):
            sweep[(self.models * parts,)](
                *(*self.tensors, *self.sizes, parts, self.states),
                *(self.padded, self.block, carry, self.best),
                **more,
                num_warps=min(8, max(1, self.padded**2 * self.carry.itemsize // 8192)),
                num_stages=1,
            )

    def _scan(self, backward: bool) -> None:
        """Find each chunk's transfer matrix, and from those the scores and the messages."""
        models, batch, frames, states = self.emission.shape
        span = max(2 * self.padded, math.isqrt(frames // 3))  # three passes in a chunk, one across
        chunks = -(-frames // span)
        self.rows = batch * chunks
        transfers = self.scores.new_empty(models, self.rows, states, states, dtype=torch.float64)
        messages = transfers.new_empty(models, self.rows, 2, states)
        self._sweep(self.blocks(states), span=span, chunks=chunks, transfers=transfers)
        with torch.cuda.device_of(self.emission):
            scan[models * batch, 1 + backward](
                *(self.tensors[0], self.tensors[4], transfers, messages, self.scores, *self.sizes),
                *(span, chunks, self.states, self.padded, self.best),
                num_warps=max(1, self.padded**2 // 512),
                num_stages=1,
            )
        self.messages = {"span": span, "chunks": chunks, "messages": messages}


def _compact(c: Operands) -> tuple[list[Tensor | None], int]:
    """Contiguous, aligned tensors, and a bit for each that all models share without a copy."""
    tensors, shared = [], 0
    for bit, tensor in enumerate(c):
        if tensor is not None and not tensor.is_contiguous():
            shared |= (tensor.stride(0) == 0) << bit
            tensor = (tensor[0] if tensor.stride(0) == 0 else tensor).contiguous()
        if tensor is not None and tensor.data_ptr() % 16:  # Triton would compile anew for it
            tensor = tensor.clone()
        tensors.append(tensor)
    return tensors, shared
