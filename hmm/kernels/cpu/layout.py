"""How the Numba kernels see their inputs. They work on blocks of `LANES` states at a time."""

import math
from typing import Any, NamedTuple

import numpy as np

from seqbatch.kernels.lanewise import full_like, largest, load_first, maximum, minimum
from seqbatch.kernels.simd import LANES
from seqbatch.kernels.threads import inline

STRETCH = 64  # frames after which a backward pass corrects the rounding drift of its posteriors


class Sequences(NamedTuple):
    """`Chains` without the transitions, and with all N = M · B sequences in a row."""

    initial: np.ndarray  # (M, S)
    final: np.ndarray  # (M, S)
    emission: np.ndarray  # (N, T, S)
    lengths: np.ndarray  # (N,)
    batch: int


class Results(NamedTuple):
    """What a summing kernel fills in. Those that are not wanted have no rows."""

    scores: np.ndarray  # (N,); NaN until a kernel has dealt with the sequence
    log_filtered: np.ndarray  # (N, T, S), up to a constant for each frame
    posteriors: np.ndarray  # (N, T, S)
    weights: np.ndarray  # (N,), given


class Strips(NamedTuple):
    """Sparse matrices as short diagonals, so that a step costs at most a vector for each arc.

    Lane k of a strip is the arc into state k of its block, from state `origin + k`. A left-right
    model has two strips a block. Lanes with no arc may hang over either end of a row of states.
    """

    bounds: np.ndarray  # (M · blocks + 1,): where each block's strips start
    origin: np.ndarray  # (strips,)
    log_weight: np.ndarray  # (strips, LANES); −∞ where there is no arc


def blocks_for(states: int) -> int:
    return -(-states // LANES)


def cut_into_strips(
    shape: tuple[int, ...], arcs: tuple[np.ndarray, ...], log_weights: np.ndarray
) -> tuple[Strips, np.ndarray]:
    """Lay out the arcs (model, source, target). Also returns each one's place in `log_weight`."""
    (models, states, _), (model, source, target) = shape, arcs
    block, lane = np.divmod(target, LANES)
    blocks, origins = blocks_for(states), states + LANES
    keys, strip = np.unique(
        (model * blocks + block) * origins + source - lane + LANES, return_inverse=True
    )
    places = strip * LANES + lane
    laid_out = np.full((len(keys), LANES), -np.inf, log_weights.dtype)
    laid_out.put(places, log_weights)
    bounds = keys.searchsorted(np.arange(models * blocks + 1) * origins)
    return Strips(bounds, keys % origins - LANES, laid_out), places


def cut_into_columns(matrices: np.ndarray, fill: float) -> np.ndarray:
    """`(M, S, S)` as `(M, blocks, S rounded up, LANES)`: each block of columns in one piece."""
    models, states, _ = matrices.shape
    width = blocks_for(states) * LANES
    padded = aligned((models, width // LANES, width, LANES), matrices.dtype)
    padded.fill(fill)
    for block, column in enumerate(range(0, states, LANES)):
        padded[:, block, :states, : states - column] = matrices[:, :, column : column + LANES]
    return padded


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line, with a margin on both sides for strips to hang over."""
    size, margin = math.prod(shape) * np.dtype(dtype).itemsize, LANES * 8
    memory = np.zeros(size + 3 * margin, np.uint8)
    return np.ndarray(shape, dtype, memory, margin + -memory.ctypes.data % 64)


@inline
def peak_evidence(sequences: Sequences, n: int, model: int, t: int) -> Any:
    """The highest `evidence` of a frame."""
    highest = full_like(sequences.emission, -math.inf)
    for column in range(0, sequences.emission.shape[2], LANES):
        highest = maximum(evidence(sequences, n, model, t, column), highest)
    return largest(highest)


@inline
def evidence(sequences: Sequences, n: int, model: int, t: int, column: int) -> Any:
    """A block of emissions, with `initial` and `final` folded in. NaN becomes +∞."""
    count = sequences.emission.shape[2] - column
    block = load_first(sequences.emission, (n, t, column), count, -math.inf)
    if t == 0:
        block = block + load_first(sequences.initial, (model, column), count, 0)
    if t == sequences.lengths[n] - 1:
        block = block + load_first(sequences.final, (model, column), count, 0)
    return minimum(block, math.inf)
