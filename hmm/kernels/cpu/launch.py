"""Choosing among the Numba kernels, and sharing sequences among threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hmm.kernels.chains import Chains
from hmm.kernels.cpu.layout import Sequences
from seqbatch.kernels.simd import LANES
from seqbatch.kernels.threads import run_in_chunks


def suits_batch_simd(sequences: Sequences, most_states: int) -> bool:
    """Whether a sequence a lane is faster than a state a lane."""
    return sequences.emission.shape[2] <= most_states and sequences.batch >= LANES


def models_of(sequences: Sequences, start: int, stop: int) -> slice:
    return slice(start // sequences.batch, (stop - 1) // sequences.batch + 1)


def is_dense(allowed: np.ndarray) -> bool:
    """Whether to work on whole matrices. Left-right models never do, even small ones."""
    models, states, _ = allowed.shape
    arcs_a_state = np.count_nonzero(allowed) / (models * states)
    return arcs_a_state == states or arcs_a_state > max(3, states / 16)


def arcs_of(allowed: np.ndarray) -> tuple[np.ndarray, ...]:
    return np.unravel_index(np.flatnonzero(allowed), allowed.shape)


def run_on_chunks(
    function: Callable[[int, int], Any], sequences: Sequences, allowed: np.ndarray, speed: int = 1
) -> list:
    """Run on chunks of the sequences, and return what each gave, in their order."""
    given: dict[int, Any] = {}

    def keep(start: int, stop: int) -> None:
        given[start] = function(start, stop)

    count, frames, states = sequences.emission.shape
    work = count * frames * (200 + 20 * states + np.count_nonzero(allowed) // len(allowed))
    run_in_chunks(keep, count, work // speed)
    return [given[start] for start in sorted(given)]


def sequences_of(c: Chains) -> Sequences:
    emission = c.emission.numpy()
    return Sequences(
        c.initial.numpy(),
        c.final.numpy(),
        emission.reshape(-1, *emission.shape[2:]),
        c.lengths.numpy().ravel(),
        batch=emission.shape[1],
    )
