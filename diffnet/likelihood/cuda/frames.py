"""The last kernel: eq. 15 for the observations, as `stages` has it."""

import triton
import triton.language as tl
from triton.language import tensor

from diffnet.kernels.cuda.tiles import dot, load_rows, load_tile, sigmoid, store_rows
from diffnet.likelihood.cuda import layout, paths
from diffnet.likelihood.cuda.layout import Sizes, row_of
from diffnet.likelihood.cuda.parameters import hidden_start_slope
from seqbatch.kernels.triton_jit import kernel


@kernel
def frames_kernel(
    x: tensor, weight: tensor, log_dispersion: tensor, log_scale: tensor, coupling: tensor,
    observed_mean: tensor, observed_log_scale: tensor, whitening: tensor, timing: tensor,
    residuals: tensor, upstream: tensor, up_network: tl.int64, up_sequence: tl.int64,
    activity: tensor, shocks: tensor, starts: tensor, batch: tensor, steps: tensor,
    net_repeat: tensor, net_count: tensor, x_repeat: tensor, x_count: tensor, out: tensor,
    hidden: tensor, observed: tensor, nodes: tensor, sources: tensor, start_sources: tensor,
    path_count: tensor, chunk_size: tensor, group: tensor, C: tl.constexpr, RATIO: tl.constexpr,
) -> None:  # fmt: skip
    """A tile of one network's frames and features."""
    D = Sizes(hidden, observed, nodes, sources, start_sources, path_count, chunk_size, group)
    frames = batch * (steps + 1)
    tiles, h = tl.cdiv(frames, C.step_rows), tl.arange(0, C.width)
    n = tl.program_id(0) // tiles
    r = tl.program_id(0) % tiles * C.step_rows + tl.arange(0, C.step_rows)
    o = tl.program_id(1) * C.features + tl.arange(0, C.features)
    b, t, real = r // (steps + 1), r % (steps + 1), r < frames
    net = row_of(n, net_repeat, net_count)
    sequence = n.to(tl.int64) * batch + b
    frame = x + (row_of(n, x_repeat, x_count) * frames + r) * D.observed
    row, weight = sequence * steps + t, weight + net * D.nodes * D.nodes
    step = timing + row * C.TIMING
    up = tl.load(upstream + n.to(tl.int64) * up_network + b.to(tl.int64) * up_sequence, real, 0.0)
    # The reach of the step that the frame begins, and of the one that it ends.
    ahead = tl.load(step + C.REACH, real & (t < steps), 0.0)
    behind = tl.load(step - C.TIMING + C.REACH, real & (t > 0), 0.0)
    begun = tl.load(step + C.PRESENT, real & (t == 0), 0.0) > 0
    begins, ends = ahead > 0, behind > 0
    own = load_rows(frame, begins | ends | begun, o, D.observed)

    whiten = load_tile(whitening, D.hidden, h, D.sources, h, D.hidden)
    inner = dot(load_rows(shocks + row * D.sources, begins, h, D.sources), whiten)
    result = dot(inner, layout.sensing_of(weight, o, D, C))
    if C.lateral:
        for first in range(0, D.observed if C.wide else 1, C.features):
            i = first + tl.arange(0, C.features)
            noise = _noise(
                residuals, activity, weight, log_dispersion, net, row, up, ahead, i, D, C
            )
            result += dot(noise * ahead[:, None], layout.lateral_of(weight, i, o, D))
    result *= sigmoid(own) * (1 - sigmoid(own))

    noise = _noise(residuals, activity, weight, log_dispersion, net, row, up, ahead, o, D, C)
    decay = tl.load(step + C.OBSERVED_DECAY, begins, 0.0)
    result += (decay * tl.load(step + C.INVERSE_SPREAD, begins, 0.0))[:, None] * noise
    noise = _noise(residuals, activity, weight, log_dispersion, net, row - 1, up, behind, o, D, C)
    result -= tl.load(step - C.TIMING + C.INVERSE_SPREAD, ends, 0.0)[:, None] * noise
    if RATIO:  # the reference network's own steps
        rate = tl.load(step - C.TIMING + C.INVERSE_INTERVAL, ends, 0.0)[:, None]
        moves = rate * (own - load_rows(frame - D.observed, ends, o, D.observed))
        rate = tl.load(step + C.INVERSE_INTERVAL, begins, 0.0)[:, None]
        moves -= rate * (load_rows(frame + D.observed, begins, o, D.observed) - own)
        scale = layout.inverse_dispersion(log_dispersion, net, o, D, C)[None, :]
        result += up[:, None] * moves * scale * scale
    if coupling is not None:
        coupling += net * D.hidden * D.observed
        matrix = load_tile(coupling, D.observed, h, D.hidden, o, D.observed)
        result += dot(hidden_start_slope(starts, log_scale, net, sequence, begun, D, C), matrix)
    if observed_mean is not None:
        error, log_spread = paths.standardised(own, observed_mean, observed_log_scale, net, o, D)
        result -= tl.where(begun[:, None], up[:, None] * error * tl.exp(-log_spread), 0.0)
    store_rows(out + (n.to(tl.int64) * frames + r) * D.observed, real, o, D.observed, result)


@triton.jit
def _noise(
    residuals: tensor, activity: tensor, weight: tensor, log_dispersion: tensor, net: tensor,
    row: tensor, up: tensor, reach: tensor, o: tensor, D: tl.tuple, C: tl.constexpr,
) -> tensor:  # fmt: skip
    """upstream · E[ε] / σ for the observed nodes' steps."""
    live, scale = reach > 0, layout.inverse_dispersion(log_dispersion, net, o, D, C)[None, :]
    z = load_rows(activity + row * D.hidden, live, tl.arange(0, C.width), D.hidden)
    readout = tl.trans(layout.readout_of(weight, o, D, C))
    explained = dot(z / tl.where(live, reach, 1.0)[:, None], readout)
    residual = load_rows(residuals + row * D.observed, live, o, D.observed)
    return (up[:, None] * residual - explained * scale) * scale
