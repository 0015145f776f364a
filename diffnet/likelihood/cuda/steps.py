"""The first kernel: `Regression`, for a tile of steps. It alone reads the lengths and the times."""

import triton
import triton.language as tl
from triton.language import tensor

from diffnet.kernels.cuda.tiles import dot, load_rows, sigmoid, store_rows
from diffnet.likelihood.cuda import layout
from diffnet.likelihood.cuda.layout import Sizes, lateral_of, readout_of, row_of, sensing_of
from seqbatch.kernels.triton_jit import kernel


@kernel
def steps_kernel(
    x: tensor, bias: tensor, weight: tensor, log_dispersion: tensor, lengths: tensor, times: tensor,
    table: tensor, timing: tensor, residuals: tensor, dt: tensor, leak: tensor, hidden_leak: tensor,
    batch: tensor, steps: tensor, net_repeat: tensor, net_count: tensor, x_repeat: tensor,
    x_count: tensor, lengths_repeat: tensor, lengths_count: tensor, times_repeat: tensor,
    times_count: tensor, times_batch: tensor, hidden: tensor, observed: tensor, nodes: tensor,
    sources: tensor, start_sources: tensor, path_count: tensor, chunk_size: tensor, group: tensor,
    C: tl.constexpr, RATIO: tl.constexpr, UNDRIVEN: tl.constexpr,
) -> None:  # fmt: skip
    """A row of `table` is gain · drive, then reach · evidence."""
    D = Sizes(hidden, observed, nodes, sources, start_sources, path_count, chunk_size, group)
    tiles = tl.cdiv(batch * steps, C.step_rows)
    n = tl.program_id(0) // tiles
    r = tl.program_id(0) % tiles * C.step_rows + tl.arange(0, C.step_rows)
    b, t, real, h = r // steps, r % steps, r < batch * steps, tl.arange(0, C.width)
    net, row = row_of(n, net_repeat, net_count), n.to(tl.int64) * batch * steps + r
    bias, weight = bias + net * D.nodes, weight + net * D.nodes * D.nodes
    frame = x + ((row_of(n, x_repeat, x_count) * batch + b) * (steps + 1) + t) * D.observed

    length, interval = steps + 1, tl.zeros((C.step_rows,), tl.float32) + dt
    if lengths is not None:
        lengths += row_of(n, lengths_repeat, lengths_count) * batch + b
        length = tl.load(lengths, real, 0).to(tl.int64)
    present, live = real & (t < length), real & (t + 1 < length)
    if times is not None:
        times += (row_of(n, times_repeat, times_count) * times_batch + b % times_batch) * (
            steps + 1
        )
        interval = (tl.load(times + t + 1, live, 1) - tl.load(times + t, live, 0)).to(tl.float32)
    sound = (interval > 0) & (interval < float("inf")) & (length >= 0) & (length <= steps + 1)
    gain, spread = _integrate(interval, leak)
    hidden_gain, hidden_spread = _integrate(interval, hidden_leak)
    inverse_spread, inverse_root = live / spread, live / _integrate(interval, 0.0)[1]
    reach, lost = gain * inverse_spread, leak * gain

    evidence = tl.zeros((C.step_rows, C.width), tl.float32)
    common = tl.zeros((C.step_rows,), tl.float32)
    drive = evidence + tl.load(bias + h, h < D.hidden, 0.0)[None, :]
    for first in range(0, D.observed if C.wide else 1, C.features):
        o = first + tl.arange(0, C.features)
        before, sensing = load_rows(frame, present, o, D.observed), sensing_of(weight, o, D, C)
        move = load_rows(frame + D.observed, live, o, D.observed) - before
        drive += dot(sigmoid(before), tl.trans(sensing))
        if UNDRIVEN:
            common += tl.where(tl.max(tl.abs(sensing)) > 0, float("nan"), 0.0)
        drift = tl.zeros((C.step_rows, C.features), tl.float32)
        if C.lateral:
            for other in range(0, D.observed if C.wide else 1, C.features):
                j = other + tl.arange(0, C.features)
                activity = sigmoid(load_rows(frame, present, j, D.observed))
                drift += dot(activity, tl.trans(lateral_of(weight, o, j, D)))
        drift += tl.load(bias + D.hidden + o, o < D.observed, 0.0)[None, :]
        scale = layout.inverse_dispersion(log_dispersion, net, o, D, C)[None, :]
        predicted = reach[:, None] * drift - (lost * inverse_spread)[:, None] * before
        residual = (move * inverse_spread[:, None] - predicted) * scale
        if RATIO:  # ½ (the reference network's ε)² − ½ residual², in a form that does not cancel
            gap = (predicted + move * (inverse_root - inverse_spread)[:, None]) * scale
            common += tl.sum(gap * (residual + gap / 2), 1)
        else:
            common += live * tl.sum(tl.log(scale)) - tl.sum(residual * residual, 1) / 2
        evidence += dot(residual * scale, readout_of(weight, o, D, C))
        if residuals is not None:
            store_rows(residuals + row * D.observed, real, o, D.observed, residual)
    normaliser = inverse_spread / inverse_root if RATIO else inverse_spread * 0.3989422804014327
    if not RATIO or leak > 0:
        common += D.observed * tl.where(live, tl.log(normaliser), 0.0)

    table, timing = table + row * 2 * C.width, timing + row * C.TIMING
    store_rows(table, real, h, C.width, hidden_gain[:, None] * drive)
    store_rows(table + C.width, real, h, C.width, reach[:, None] * evidence)
    tl.store(timing + C.DECAY, 1 - hidden_leak * hidden_gain, real)
    tl.store(timing + C.GAIN, hidden_gain, real)
    tl.store(timing + C.SPREAD, hidden_spread, real)
    tl.store(timing + C.PUSH, tl.where(t + 2 < length, hidden_gain / hidden_spread, 0.0), real)
    tl.store(timing + C.REACH, reach, real)
    tl.store(timing + C.OBSERVED_DECAY, 1 - lost, real)
    tl.store(timing + C.INVERSE_SPREAD, inverse_spread, real)
    tl.store(timing + C.INVERSE_INTERVAL, live / interval, real)
    tl.store(timing + C.COMMON, tl.where(sound, common, float("nan")), real)
    tl.store(timing + C.PRESENT, present.to(tl.float32), real)


@triton.jit
def _integrate(interval: tensor, leak: tensor) -> tuple:
    """The gain and the spread of `diffnet.steps.integrate`."""
    gain = interval * _mean_decay(leak * interval)
    return gain, tl.sqrt(gain * (1 - leak * gain / 2))


@triton.jit
def _mean_decay(x: tensor) -> tensor:
    """(1 − e⁻ˣ) / x, by its series where that would cancel."""
    series = 1 - x / 8
    for k in tl.static_range(7, 1, -1):
        series = 1 - x * (1 / k) * series
    return tl.where(x < 0.5, series, (1 - tl.exp(-x)) / tl.maximum(x, 0.5))
