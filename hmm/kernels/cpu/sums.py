"""Summing over paths on the CPU: lay out the transitions for a kernel, and gather its counts."""

import numpy as np
from torch import Tensor

from hmm.kernels.chains import Chains
from hmm.kernels.cpu import batch_simd_sums, dense, sparse
from hmm.kernels.cpu.launch import (
    arcs_of,
    is_dense,
    models_of,
    run_on_chunks,
    sequences_of,
    suits_batch_simd,
)
from hmm.kernels.cpu.layout import (
    Results,
    Sequences,
    aligned,
    blocks_for,
    cut_into_columns,
    cut_into_strips,
)
from seqbatch.kernels.simd import LANES


def sum_paths(
    c: Chains, filtering: bool = False, weights: Tensor | None = None
) -> tuple[Results, np.ndarray]:
    """The forward pass; with `weights`, the backward pass and the transition counts too."""
    sequences, transition = sequences_of(c), c.transition.numpy()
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
    if is_dense(allowed):
        _sum_dense(sequences, transition, allowed, results, counts)
    elif (
        suits_batch_simd(sequences, 16)
        and shape[1] <= batch_simd_sums.MOST_FRAMES
        and not filtering
    ):
        _sum_batch_simd(sequences, transition, allowed, results, counts)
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
    matrices = dense.Matrices(
        forward=cut_into_columns(weights, 1),
        backward=cut_into_columns(weights.mT, 0) if counts.size else np.empty((0,) * 4, dtype),
        log_scale=log_scale,
        least=float(np.finfo(dtype).tiny) ** (1 / 3),
    )
    width = blocks_for(states) * LANES

    def run(start: int, stop: int) -> tuple[slice, np.ndarray]:
        models = models_of(sequences, start, stop)
        filtered, predicted = aligned((2, frames if counts.size else 2, width), dtype)
        pairs = np.zeros((len(counts[models]), width, width))
        dense.sum_paths(start, stop, sequences, matrices, results, filtered, predicted, pairs)
        return models, pairs[:, :states, :states]

    for models, pairs in run_on_chunks(run, sequences, allowed):
        if counts.size:
            counts[models] += pairs * weights[models]


def _sum_batch_simd(
    sequences: Sequences,
    transition: np.ndarray,
    allowed: np.ndarray,
    results: Results,
    counts: np.ndarray,
) -> None:
    (_, frames, states), dtype = sequences.emission.shape, transition.dtype
    source, target = np.nonzero(allowed.any(0))
    moves = target - source
    band = batch_simd_sums.Band(
        sparse.as_pairs(transition), moves.min(initial=0), moves.max(initial=0)
    )

    def run(start: int, stop: int) -> tuple[slice, np.ndarray]:
        models = models_of(sequences, start, stop)
        rows, single = (
            aligned((5, blocks_for(frames * states) * LANES, LANES), dtype),
            np.zeros((3, LANES), dtype),
        )
        space = batch_simd_sums.Space(
            rows[0], rows[1:3], rows[3:], single[:1], single[1:], np.zeros((1, LANES))
        )
        flows = np.zeros((len(counts[models]), states, states, LANES))
        batch_simd_sums.sum_paths(start, stop, sequences, band, results, space, flows)
        return models, flows

    for models, flows in run_on_chunks(run, sequences, allowed, speed=4):
        if counts.size:
            counts[models] += flows.sum(-1)


def _sum_sparse(
    sequences: Sequences,
    transition: np.ndarray,
    allowed: np.ndarray,
    results: Results,
    counts: np.ndarray,
) -> None:
    (_, frames, states), dtype = sequences.emission.shape, transition.dtype
    model, source, target = arcs = arcs_of(allowed)
    strips, places = cut_into_strips(transition.shape, arcs, transition[arcs])
    arriving = leaving = sparse.as_arcs(strips)
    if counts.size:
        strips, places = cut_into_strips(
            transition.shape, (model, target, source), transition[arcs]
        )
        leaving = sparse.as_arcs(strips)
    shape = 2, 2, (frames if counts.size else 2) + 1, blocks_for(states) * LANES

    def run(start: int, stop: int) -> np.ndarray:
        space = aligned(shape, dtype)
        flows = np.zeros(strips.log_weight.shape)
        sparse.sum_paths(start, stop, sequences, arriving, leaving, results, *space, flows)
        return flows

    flows = run_on_chunks(run, sequences, allowed)
    if counts.size:
        counts[arcs] += np.sum(flows, 0).take(places)
