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
from diffnet.likelihood.cuda.layout import kernel, row_of


@kernel
def weights_kernel(
    x: tensor, weight: tensor, mean: tensor, log_scale: tensor, coupling: tensor, spread: tensor,
    dispersion: tensor, keys: tensor, seed: tensor, table: tensor, timing: tensor, weights: tensor,
    batch: tensor, steps: tensor, net_repeat: tensor, net_count: tensor, x_repeat: tensor,
    x_count: tensor, keys_repeat: tensor, keys_count: tensor, keys_batch: tensor,
    log_dispersion: tensor, observed_mean: tensor, observed_log_scale: tensor, scores: tensor,
    value: tensor, C: tl.constexpr,
) -> None:  # fmt: skip
    n, first, b, place, real = paths.locate(batch, C)
    net, base, h = row_of(n, net_repeat, net_count), n.to(tl.int64) * batch, tl.arange(0, C.width)
    weight += net * C.nodes * C.nodes
    x += row_of(n, x_repeat, x_count) * batch * (steps + 1) * C.observed
    frame = x + b.to(tl.int64) * (steps + 1) * C.observed
    begun = tl.load(timing + (base + b) * steps * C.TIMING + C.PRESENT) > 0
    seed, key = tl.load(seed), paths.keys_of(keys, n, b, keys_repeat, keys_count, keys_batch)
    matrices = paths.matrices(weight, dispersion, C)
    curvature, curvature_scale = scaled_halves(_curvature(weight, log_dispersion, net, C))

    for chunk in range(0, C.paths, C.chunk):
        path, score = chunk + place, tl.zeros((C.rows,), tl.float64)
        state, _ = paths.first_states(
            mean, log_scale, coupling, spread, net, frame, begun, seed, key, path, C
        )
        row = (table + (base + b) * steps * 2 * C.width)[:, None] + h[None, :]
        step = paths.timing_of(timing, base, base + b, steps, C)
        column = paths.noise_columns(path, C)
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
        tl.store(scores + (base + b) * C.paths + path, score, real & (path < C.paths))

    tl.debug_barrier()  # other threads read the scores than wrote them
    g, found = tl.arange(0, 16), tl.zeros((16, 32), tl.float32)  # now a row is a sequence
    sequence, kept = base + first + g, (g < C.group) & (first + g < batch)
    timing += sequence * steps * C.TIMING
    for start in range(0, steps, 32):
        at = (start + tl.arange(0, 32)).to(tl.int64) * C.TIMING
        found += load_rows(timing + C.COMMON, kept, at, steps.to(tl.int64) * C.TIMING)
    if observed_mean is not None:
        scored = tl.load(timing + C.PRESENT, kept, 0.0) > 0
        x += (first + g).to(tl.int64) * (steps + 1) * C.observed
        for start in range(0, C.observed, 32):
            o = start + tl.arange(0, 32)
            frames = load_rows(x, scored, o, C.observed)
            error, log_sd = paths.standardised(frames, observed_mean, observed_log_scale, net, o, C)
            log_density = -error * error / 2 - log_sd - 0.9189385332046727
            found += tl.where(scored[:, None] & (o < C.observed)[None, :], log_density, 0.0)
    log_mean = _normalise(scores + sequence * C.paths, weights + sequence * C.paths, kept, C)
    result = (tl.sum(found, 1) + log_mean).to(tl.float32)
    tl.store(value + sequence, tl.where(tl.abs(result) < float("inf"), result, float("nan")), kept)


@triton.jit
def _curvature(weight: tensor, log_dispersion: tensor, net: tensor, C: tl.constexpr) -> tensor:
    curvature = tl.zeros((C.width, C.width), tl.float32)
    for first in range(0, C.observed, C.features):
        o = first + tl.arange(0, C.features)
        scale = layout.inverse_dispersion(log_dispersion, net, o, C)
        readout = layout.readout_of(weight, o, C) * scale[:, None]
        curvature += dot(tl.trans(readout), readout)
    return curvature


@triton.jit
def _normalise(scores: tensor, weights: tensor, kept: tensor, C: tl.constexpr) -> tensor:
    """Store each sequence's softmax of its scores, and return the log of their mean exponential."""
    peak, total = tl.full((16,), float("-inf"), tl.float64), tl.zeros((16,), tl.float32)
    for first in range(0, C.paths, 32):
        peak = tl.maximum(peak, tl.max(_scores(scores, kept, first, C), 1))
    for first in range(0, C.paths, 32):
        total += tl.sum(tl.exp((_scores(scores, kept, first, C) - peak[:, None]).to(tl.float32)), 1)
    for first in range(0, C.paths, 32):
        mass = tl.exp((_scores(scores, kept, first, C) - peak[:, None]).to(tl.float32))
        store_rows(weights, kept, first + tl.arange(0, 32), C.paths, mass / total[:, None])
    return peak + tl.log(total / C.paths)


@triton.jit
def _scores(scores: tensor, kept: tensor, first: tensor, C: tl.constexpr) -> tensor:
    path = first + tl.arange(0, 32)
    found = load_rows(scores, kept, path, C.paths)
    return tl.where((path < C.paths)[None, :], found, float("-inf"))
