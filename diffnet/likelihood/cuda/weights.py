"""The second kernel: each path's weight, eq. 9, and their mean, eq. 8."""

import triton
import triton.language as tl
from triton.language import tensor

from diffnet.kernels.cuda.noise import four_steps
from diffnet.kernels.cuda.tiles import (
    dot,
    half_dot,
    halves,
    load_in_place,
    load_rows,
    scaled_halves,
    store_rows,
)
from diffnet.likelihood.cuda import layout, paths
from diffnet.likelihood.cuda.layout import Sizes, row_of
from seqbatch.kernels.triton_jit import kernel


@kernel
def weights_kernel(
    x: tensor, weight: tensor, mean: tensor, log_scale: tensor, coupling: tensor, spread: tensor,
    dispersion: tensor, keys: tensor, seed: tensor, table: tensor, timing: tensor, weights: tensor,
    batch: tensor, steps: tensor, net_repeat: tensor, net_count: tensor, x_repeat: tensor,
    x_count: tensor, keys_repeat: tensor, keys_count: tensor, keys_batch: tensor,
    log_dispersion: tensor, observed_mean: tensor, observed_log_scale: tensor, scores: tensor,
    value: tensor, hidden: tensor, observed: tensor, nodes: tensor, sources: tensor,
    start_sources: tensor, path_count: tensor, chunk_size: tensor, group: tensor, C: tl.constexpr,
) -> None:  # fmt: skip
    chunk_size, group = paths.grouping(chunk_size, group, C)
    D = Sizes(hidden, observed, nodes, sources, start_sources, path_count, chunk_size, group)
    n, first, b, place, real = paths.locate(batch, D, C)
    net, base, h = row_of(n, net_repeat, net_count), n.to(tl.int64) * batch, tl.arange(0, C.width)
    weight += net * D.nodes * D.nodes
    x += row_of(n, x_repeat, x_count) * batch * (steps + 1) * D.observed
    frame = x + b.to(tl.int64) * (steps + 1) * D.observed
    begun = tl.load(timing + (base + b) * steps * C.TIMING + C.PRESENT) > 0
    seed, key = tl.load(seed), paths.keys_of(keys, n, b, keys_repeat, keys_count, keys_batch)
    matrices = paths.matrices(weight, dispersion, D, C)
    curvature, curvature_scale = scaled_halves(_curvature(weight, log_dispersion, net, D, C))

    for chunk in range(0, D.paths if C.chunked else 1, C.rows):
        path, score = chunk + place, tl.zeros((C.rows,), tl.float64)
        state, _ = paths.first_states(
            mean, log_scale, coupling, spread, net, frame, begun, seed, key, path, D, C
        )
        row = (table + (base + b) * steps * 2 * C.width)[:, None] + h[None, :]
        step = paths.timing_of(timing, base, base + b, steps, C)
        column = paths.noise_columns(path, D, C)
        for quarter in range(tl.cdiv(steps, 4)):
            noise = four_steps(seed, key[:, None], quarter, column)
            terms = tl.zeros((C.rows, C.width), tl.float32)
            for k in tl.static_range(4):
                t = tl.minimum(4 * quarter + k, steps - 1).to(tl.int64)
                live = 4 * quarter + k < steps
                own, now = row + t * 2 * C.width, step + t * C.TIMING
                z, reach = paths.activities(state, live, C), load_in_place(now + C.REACH)
                parts = halves(z)
                penalty = reach * reach * curvature_scale / 2 * half_dot(parts, curvature)
                terms += z * (load_in_place(own + C.width) - penalty)
                state = paths.advance(state, parts, noise[k], load_in_place(own), now, matrices, C)
            score += tl.sum(terms, 1).to(tl.float64)
        tl.store(scores + (base + b) * D.paths + path, score, real & (path < D.paths))

    tl.debug_barrier()  # other threads read the scores than wrote them
    g, found = tl.arange(0, 16), tl.zeros((16, 32), tl.float32)  # now a row is a sequence
    sequence, kept = base + first + g, (g < D.group) & (first + g < batch)
    timing += sequence * steps * C.TIMING
    for start in range(0, steps, 32):
        at = (start + tl.arange(0, 32)).to(tl.int64) * C.TIMING
        found += load_rows(timing + C.COMMON, kept, at, steps.to(tl.int64) * C.TIMING)
    if observed_mean is not None:
        scored = tl.load(timing + C.PRESENT, kept, 0.0) > 0
        x += (first + g).to(tl.int64) * (steps + 1) * D.observed
        for start in range(0, D.observed, 32):
            o = start + tl.arange(0, 32)
            frames = load_rows(x, scored, o, D.observed)
            error, log_sd = paths.standardised(frames, observed_mean, observed_log_scale, net, o, D)
            log_density = -error * error / 2 - log_sd - 0.9189385332046727
            found += tl.where(scored[:, None] & (o < D.observed)[None, :], log_density, 0.0)
    log_mean = _normalise(scores + sequence * D.paths, weights + sequence * D.paths, kept, D)
    result = (tl.sum(found, 1) + log_mean).to(tl.float32)
    tl.store(value + sequence, tl.where(tl.abs(result) < float("inf"), result, float("nan")), kept)


@triton.jit
def _curvature(
    weight: tensor, log_dispersion: tensor, net: tensor, D: tl.tuple, C: tl.constexpr
) -> tensor:
    curvature = tl.zeros((C.width, C.width), tl.float32)
    for first in range(0, D.observed, C.features):
        o = first + tl.arange(0, C.features)
        scale = layout.inverse_dispersion(log_dispersion, net, o, D, C)
        readout = layout.readout_of(weight, o, D, C) * scale[:, None]
        curvature += dot(tl.trans(readout), readout)
    return curvature


@triton.jit
def _normalise(scores: tensor, weights: tensor, kept: tensor, D: tl.tuple) -> tensor:
    """Store each sequence's softmax of its scores, and return the log of their mean exponential."""
    peak, total = tl.full((16,), float("-inf"), tl.float64), tl.zeros((16,), tl.float32)
    for first in range(0, D.paths, 32):
        peak = tl.maximum(peak, tl.max(_scores(scores, kept, first, D), 1))
    for first in range(0, D.paths, 32):
        total += tl.sum(tl.exp((_scores(scores, kept, first, D) - peak[:, None]).to(tl.float32)), 1)
    for first in range(0, D.paths, 32):
        mass = tl.exp((_scores(scores, kept, first, D) - peak[:, None]).to(tl.float32))
        store_rows(weights, kept, first + tl.arange(0, 32), D.paths, mass / total[:, None])
    return peak + tl.log(total / D.paths)


@triton.jit
def _scores(scores: tensor, kept: tensor, first: tensor, D: tl.tuple) -> tensor:
    path = first + tl.arange(0, 32)
    found = load_rows(scores, kept, path, D.paths)
    return tl.where((path < D.paths)[None, :], found, float("-inf"))
