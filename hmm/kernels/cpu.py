"""The operators on the CPU: choose a Numba kernel, give it working space, and gather results.

Arrays are made by NumPy, whose large allocations fault in far fewer pages than torch's.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hmm.kernels import cpu_abreast, cpu_dense, cpu_paths, cpu_rows, cpu_sparse
from hmm.kernels.cpu_layout import (
    Results,
    Sequences,
    Strips,
    aligned,
    blocks_for,
    cut_into_columns,
    cut_into_strips,
)
from hmm.kernels.frames import Chains
from seqbatch.kernels.simd import LANES
from seqbatch.kernels.threads import run_in_chunks


def score(c: Chains) -> Tensor:
    return _shaped(c, _sum_paths(c)[0].scores)


def forward(c: Chains) -> tuple[Tensor, Tensor]:
    results, _ = _sum_paths(c, filtering=True)
    rows = results.log_filtered.reshape(-1, c.emission.shape[-1])
    run_in_chunks(cpu_rows.log_normalise, len(rows), 20 * rows.size, rows)
    return _shaped(c, results.scores), _shaped(c, results.log_filtered)


def smooth(c: Chains, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    results, counts = _sum_paths(c, weights=weights)
    return _shaped(c, results.scores), _shaped(c, results.posteriors), torch.from_numpy(counts)


def best_path(c: Chains) -> tuple[Tensor, Tensor]:
    sequences, transition = _sequences(c), c.transition.numpy()
    (count, frames, states), allowed = sequences.emission.shape, transition > -np.inf
    scores, paths = np.empty(count, transition.dtype), np.full((count, frames), -1, np.int64)
    if states <= 12 and sequences.batch >= LANES:
        _run(partial(_best_abreast, sequences, transition, scores, paths), sequences, allowed)
    else:
        _best_in_turn(sequences, transition, allowed, scores, paths)
    return _shaped(c, scores), _shaped(c, paths)


def draw_path(c: Chains, uniform: Tensor) -> tuple[Tensor, Tensor]:
    sequences, transition = _sequences(c), c.transition.numpy()
    results, _ = _sum_paths(c, filtering=True)
    paths = np.full(sequences.emission.shape[:2], -1, np.int64)
    given = transition, results.log_filtered, uniform.flatten(0, 1).numpy(), results.scores

    def run(start: int, stop: int) -> None:
        cpu_paths.draw(start, stop, sequences, *given, paths, np.empty(transition.shape[1]))

    run_in_chunks(run, len(paths), 100 * results.log_filtered.size)
    return _shaped(c, results.scores), _shaped(c, paths)


def _best_abreast(
    sequences: Sequences,
    transition: np.ndarray,
    scores: np.ndarray,
    paths: np.ndarray,
    start: int,
    stop: int,
) -> None:
    rows, dtype = blocks_for(sequences.emission[0].size) * LANES, transition.dtype
    space = *aligned((2, rows, LANES), dtype), np.zeros((1, LANES), dtype), np.zeros((1, LANES))
    cpu_abreast.viterbi(start, stop, sequences, transition, scores, paths, *space)


def _best_in_turn(
    sequences: Sequences,
    transition: np.ndarray,
    allowed: np.ndarray,
    scores: np.ndarray,
    paths: np.ndarray,
) -> None:
    (_, frames, states), dtype = sequences.emission.shape, transition.dtype
    width = blocks_for(states) * LANES
    if _is_dense(allowed):
        columns = cut_into_columns(transition, -np.inf)
        strips = Strips(np.empty(0, np.intp), np.empty(0, np.intp), np.empty((0, LANES), dtype))
    else:
        columns, arcs = np.empty((0, 0, 0, 0), dtype), _arcs(allowed)
        strips, _ = cut_into_strips(transition.shape, arcs, transition[arcs])

    def run(start: int, stop: int) -> None:
        space = aligned((2, width), dtype), aligned((frames, width), dtype)
        cpu_paths.viterbi(
            start, stop, sequences, transition, columns, strips, scores, paths, *space
        )

    _run(run, sequences, allowed)


def _sum_paths(
    c: Chains, filtering: bool = False, weights: Tensor | None = None
) -> tuple[Results, np.ndarray]:
    """The forward pass; with `weights`, the backward pass and the transition counts too."""
    sequences, transition = _sequences(c), c.transition.numpy()
    shape, dtype = sequences.emission.shape, transition.dtype
    unwanted = np.empty((0, 0, 0), dtype)
    results = Results(
        scores=np.full(shape[0], np.nan, dtype),
        log_filtered=np.full(shape, -np.inf, dtype) if filtering else unwanted,
        posteriors=unwanted if weights is None else np.zeros(shape, dtype),
        weights=unwanted.ravel() if weights is None else weights.numpy().ravel(),
    )
    counts = unwanted if weights is None else np.zeros_like(transition)
    allowed = transition > -np.inf
    if _is_dense(allowed):
        _sum_dense(sequences, transition, allowed, results, counts)
    if np.isnan(results.scores).any():
        _sum_sparse(sequences, transition, allowed, results, counts)
    return results, counts


def _sum_dense(
    sequences: Sequences,
    transition: np.ndarray,
    allowed: np.ndarray,
    results: Results,
    counts: np.ndarray,
) -> None:
    (_, frames, states), dtype = sequences.emission.shape, transition.dtype
    log_scale = transition.max((1, 2), initial=np.finfo(dtype).min)
    weights = np.exp(transition - log_scale[:, None, None])
    matrices = cpu_dense.Matrices(
        forward=cut_into_columns(weights, 1),
        backward=cut_into_columns(weights.mT, 0) if counts.size else np.empty((0,) * 4, dtype),
        log_scale=log_scale,
        least=float(np.finfo(dtype).tiny) ** (1 / 3),
    )
    width = blocks_for(states) * LANES

    def run(start: int, stop: int) -> tuple[slice, np.ndarray]:
        models = slice(start // sequences.batch, (stop - 1) // sequences.batch + 1)
        filtered, predicted = aligned((2, frames if counts.size else 2, width), dtype)
        pairs = np.zeros((len(counts[models]), width, width))
        cpu_dense.sum_paths(start, stop, sequences, matrices, results, filtered, predicted, pairs)
        return models, pairs[:, :states, :states]

    for models, pairs in _run(run, sequences, allowed):
        if counts.size:
            counts[models] += pairs * weights[models]


def _sum_sparse(
    sequences: Sequences,
    transition: np.ndarray,
    allowed: np.ndarray,
    results: Results,
    counts: np.ndarray,
) -> None:
    (_, frames, states), dtype = sequences.emission.shape, transition.dtype
    model, source, target = arcs = _arcs(allowed)
    strips, places = cut_into_strips(transition.shape, arcs, transition[arcs])
    arriving = leaving = cpu_sparse.as_pairs(strips)
    if counts.size:
        strips, places = cut_into_strips(
            transition.shape, (model, target, source), transition[arcs]
        )
        leaving = cpu_sparse.as_pairs(strips)
    shape = 2, 2, (frames if counts.size else 2) + 1, blocks_for(states) * LANES

    def run(start: int, stop: int) -> np.ndarray:
        space = aligned(shape, dtype)
        flows = np.zeros(strips.log_weight.shape)
        cpu_sparse.sum_paths(start, stop, sequences, arriving, leaving, results, *space, flows)
        return flows

    flows = _run(run, sequences, allowed)
    if counts.size:
        counts[arcs] += np.sum(flows, 0).take(places)


def _is_dense(allowed: np.ndarray) -> bool:
    """Whether to work on whole matrices. Left-right models never do, even small ones."""
    models, states, _ = allowed.shape
    arcs_a_state = np.count_nonzero(allowed) / (models * states)
    return arcs_a_state == states or arcs_a_state > max(3, states / 16)


def _arcs(allowed: np.ndarray) -> tuple[np.ndarray, ...]:
    return np.unravel_index(np.flatnonzero(allowed), allowed.shape)


def _run(function: Callable[[int, int], Any], sequences: Sequences, allowed: np.ndarray) -> list:
    """Run on chunks of the sequences, and return what each gave, in their order."""
    given: dict[int, Any] = {}

    def keep(start: int, stop: int) -> None:
        given[start] = function(start, stop)

    count, frames, states = sequences.emission.shape
    work = count * frames * (200 + 20 * states + np.count_nonzero(allowed) // len(allowed))
    run_in_chunks(keep, count, work)
    return [given[start] for start in sorted(given)]


def _sequences(c: Chains) -> Sequences:
    emission = c.emission.numpy()
    return Sequences(
        c.initial.numpy(),
        c.final.numpy(),
        emission.reshape(-1, *emission.shape[2:]),
        c.lengths.numpy().ravel(),
        batch=emission.shape[1],
    )


def _shaped(c: Chains, rows: np.ndarray) -> Tensor:
    return torch.from_numpy(rows.reshape(*c.lengths.shape, *rows.shape[1:]))
