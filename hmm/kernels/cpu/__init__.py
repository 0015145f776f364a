"""The operators on the CPU: choose a Numba kernel, give it working space, and gather results.

Arrays are made by NumPy, whose large allocations fault in far fewer pages than torch's.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from hmm.kernels.chains import Chains
from hmm.kernels.cpu import batch_simd, normalise, single_paths
from hmm.kernels.cpu.launch import (
    arcs_of,
    is_dense,
    run_on_chunks,
    sequences_of,
    suits_batch_simd,
)
from hmm.kernels.cpu.layout import (
    Sequences,
    Strips,
    aligned,
    blocks_for,
    cut_into_columns,
    cut_into_strips,
)
from hmm.kernels.cpu.sums import sum_paths
from seqbatch.kernels.simd import LANES
from seqbatch.kernels.threads import run_in_chunks


def score(c: Chains) -> tuple[Tensor]:
    return (_shaped(c, sum_paths(c)[0].scores),)


def forward(c: Chains) -> tuple[Tensor, Tensor]:
    results, _ = sum_paths(c, filtering=True)
    rows = results.log_filtered.reshape(-1, c.emission.shape[-1])
    run_in_chunks(normalise.log_normalise, len(rows), 20 * rows.size, rows)
    return _shaped(c, results.scores), _shaped(c, results.log_filtered)


def smooth(c: Chains, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    results, counts = sum_paths(c, weights=weights)
    return _shaped(c, results.scores), _shaped(c, results.posteriors), torch.from_numpy(counts)


def best_path(c: Chains) -> tuple[Tensor, Tensor]:
    sequences, transition = sequences_of(c), c.transition.numpy()
    (count, frames, _), allowed = sequences.emission.shape, transition > -np.inf
    scores, paths = np.empty(count, transition.dtype), np.full((count, frames), -1, np.int64)
    if suits_batch_simd(sequences, 12):
        run_on_chunks(
            partial(_best_batch_simd, sequences, transition, scores, paths), sequences, allowed
        )
    else:
        _best_state_simd(sequences, transition, allowed, scores, paths)
    return _shaped(c, scores), _shaped(c, paths)


def draw_path(c: Chains, uniform: Tensor) -> tuple[Tensor, Tensor]:
    sequences, transition = sequences_of(c), c.transition.numpy()
    results, _ = sum_paths(c, filtering=True)
    paths = np.full(sequences.emission.shape[:2], -1, np.int64)
    given = transition, results.log_filtered, uniform.flatten(0, 1).numpy(), results.scores

    def run(start: int, stop: int) -> None:
        single_paths.draw(start, stop, sequences, *given, paths, np.empty(transition.shape[1]))

    run_in_chunks(run, len(paths), 100 * results.log_filtered.size)
    return _shaped(c, results.scores), _shaped(c, paths)


def _best_batch_simd(
    sequences: Sequences,
    transition: np.ndarray,
    scores: np.ndarray,
    paths: np.ndarray,
    start: int,
    stop: int,
) -> None:
    rows, dtype = blocks_for(sequences.emission[0].size) * LANES, transition.dtype
    space = *aligned((2, rows, LANES), dtype), np.zeros((1, LANES), dtype), np.zeros((1, LANES))
    batch_simd.viterbi(start, stop, sequences, transition, scores, paths, *space)


def _best_state_simd(
    sequences: Sequences,
    transition: np.ndarray,
    allowed: np.ndarray,
    scores: np.ndarray,
    paths: np.ndarray,
) -> None:
    (_, frames, states), dtype = sequences.emission.shape, transition.dtype
    width = blocks_for(states) * LANES
    if is_dense(allowed):
        columns = cut_into_columns(transition, -np.inf)
        strips = Strips(np.empty(0, np.intp), np.empty(0, np.intp), np.empty((0, LANES), dtype))
    else:
        columns, arcs = np.empty((0, 0, 0, 0), dtype), arcs_of(allowed)
        strips, _ = cut_into_strips(transition.shape, arcs, transition[arcs])

    def run(start: int, stop: int) -> None:
        space = aligned((2, width), dtype), aligned((frames, width), dtype)
        single_paths.viterbi(
            start, stop, sequences, transition, columns, strips, scores, paths, *space
        )

    run_on_chunks(run, sequences, allowed)


def _shaped(c: Chains, rows: np.ndarray) -> Tensor:
    return torch.from_numpy(rows.reshape(*c.lengths.shape, *rows.shape[1:]))
