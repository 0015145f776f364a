"""The particle filter in Numba. Paths lie along the innermost loops, which vectorise."""

import math
from typing import Any

import numpy as np

from diffnet.kernels.arguments import Filtered, Filtering
from seqbatch.kernels.elementary import exp
from seqbatch.kernels.threads import borrowing_helper, kernel, run_in_chunks


def run_filter(f: Filtering, threshold: float, out: Filtered) -> None:
    arrays = [tensor.numpy(force=True) for tensor in (*f, *out)]
    work = f.push.numel() * (8 * f.push.shape[3] + 100)
    run_in_chunks(_filter, len(f.push), work, threshold, *arrays)


@kernel
def _filter(
    begin: int, end: int, threshold: float, start: Any, push: Any, evidence: Any, tilt: Any,
    recurrent: Any, curvature: Any, steps: Any, counts: Any, offsets: Any, log_gains: Any,
    states: Any, log_weights: Any, shares: Any, parents: Any,
) -> None:  # fmt: skip
    sequences, length, paths, hidden = push.shape
    work, scores = np.empty((3, hidden, paths), push.dtype), np.empty((2, paths))
    for m in range(begin, end):
        network = m // (sequences // len(recurrent))
        for p in range(paths):
            log_weights[m, 0, p] = scores[0, p] = -math.log(paths)
            for i in range(hidden):
                states[m, 0, p, i] = start[m, p, i]
        for t in range(length):
            live = t < counts[m]
            log_gains[m, t] = 0
            for p in range(paths):
                parents[m, t, p] = p
            if live:
                matrices = recurrent[network], curvature[network]
                _weigh(
                    states[m, t], matrices, steps[m, t], evidence[m, t], tilt[m, t], work, scores[0]
                )
                log_gains[m, t] = _resample(scores, offsets[m, t], threshold, parents[m, t])
            for p in range(paths):
                log_weights[m, t + 1, p] = scores[0, p]
                for i in range(hidden):
                    moved = work[0, i, parents[m, t, p]] + push[m, t, p, i]
                    states[m, t + 1, p, i] = moved if live else states[m, t, p, i]

        for p in range(paths):
            shares[m, length, p] = math.exp(scores[0, p])
        for t in range(length - 1, -1, -1):
            shares[m, t, :] = 0
            for p in range(paths):
                shares[m, t, parents[m, t, p]] += shares[m, t + 1, p]


@borrowing_helper
def _weigh(
    states: Any, matrices: Any, step: Any, evidence: Any, tilt: Any, work: Any, scores: Any
) -> None:
    """Add the step's log-weights to `scores`, and leave the moves before noise in `work[0]`."""
    (recurrent, curvature), (paths, hidden) = matrices, states.shape
    h, z, slope = work[0], work[1], work[2]
    decay, gain, reach, one = step[0], step[1], step[3], np.float32(1)
    for i in range(hidden):
        for p in range(paths):
            h[i, p] = states[p, i]
    for k in range(h.size):
        z.flat[k] = one / (one + exp(-h.flat[k]))
    for i in range(hidden):
        for p in range(paths):
            scores[p] += tilt[i] * h[i, p]
            h[i, p] *= decay
            slope[i, p] = evidence[i]
        for j in range(hidden):
            feedback = gain * recurrent[i, j]
            penalty = reach * reach * curvature[i, j] / (one + one)
            for p in range(paths):
                h[i, p] += feedback * z[j, p]
                slope[i, p] -= penalty * z[j, p]
        for p in range(paths):
            scores[p] += z[i, p] * slope[i, p]


@borrowing_helper
def _resample(scores: Any, offset: float, threshold: float, parents: Any) -> float:
    """Normalise `scores[0]`, and resample if it is due. Returns the log of their sum."""
    log_weights, weights, paths = scores[0], scores[1], len(parents)
    peak, total, square = -np.inf, 0.0, 0.0
    for p in range(paths):
        peak = max(peak, log_weights[p])
    for p in range(paths):
        weights[p] = math.exp(log_weights[p] - peak)
        total, square = total + weights[p], square + weights[p] ** 2
    log_total, due = peak + math.log(total), square * threshold * paths > total * total
    parent, reached = 0, weights[0]
    for p in range(paths):
        log_weights[p] = -math.log(paths) if due else log_weights[p] - log_total
        if due:
            while reached < (p + offset) / paths * total and parent < paths - 1:
                parent += 1
                reached += weights[parent]
            parents[p] = parent
    return log_total
