"""The fourth kernel: eq. 15 for the parameters, from the moments."""

import triton
import triton.language as tl
from triton.language import tensor

from diffnet.kernels.cuda.tiles import dot, load_rows, load_tile, sigmoid, store_tile
from diffnet.likelihood.cuda import layout, paths
from diffnet.likelihood.cuda.layout import kernel, row_of


@kernel
def parameters_kernel(
    x: tensor, weight: tensor, log_dispersion: tensor, log_scale: tensor, coupling: tensor,
    observed_mean: tensor, observed_log_scale: tensor, whitening: tensor, timing: tensor,
    residuals: tensor, upstream: tensor, up_network: tensor, up_sequence: tensor, activity: tensor,
    shocks: tensor, starts: tensor, batch: tensor, steps: tensor, net_repeat: tensor,
    net_count: tensor, x_repeat: tensor, x_count: tensor, products: tensor, out: tensor,
    parts: tensor, total: tensor, C: tl.constexpr,
) -> None:  # fmt: skip
    """One part of a network's steps, for the weights from the features `j` to the features `i`.

    A row of `out` holds the `total` numbers of `sum_places`, for one part of one use of the
    networks. Programs that share `i` or `j` store the same numbers in the same places.
    """
    n, part, r = tl.program_id(0) // parts, tl.program_id(0) % parts, tl.arange(0, C.sum_rows)
    i = tl.program_id(1) * C.features + tl.arange(0, C.features)
    j = tl.program_id(2) * C.features + tl.arange(0, C.features)
    net, base, h = row_of(n, net_repeat, net_count), n.to(tl.int64) * batch, tl.arange(0, C.width)
    x += row_of(n, x_repeat, x_count) * batch * (steps + 1) * C.observed
    upstream += n.to(tl.int64) * up_network

    # E[dI] = reach · residual − reach² · readout E[z]. Sum both terms, and apply the readout last.
    # Features are the rows of every product, because the warps share those.
    inputs_residual = tl.zeros((C.features, C.features), tl.float32)
    inputs_z = tl.zeros((C.features, C.width), tl.float32)
    inputs_shock, residual_z = inputs_z, inputs_z
    residual_sum = tl.zeros((C.sum_rows, C.features), tl.float32)
    z_sum = tl.zeros((C.sum_rows, C.width), tl.float32)
    square_sum, shock_sum, count = residual_sum, z_sum, tl.zeros((C.sum_rows,), tl.float32)
    for first in range(part * C.sum_rows, batch * steps, parts * C.sum_rows):
        b, row = ((first + r) // steps).to(tl.int64), base * steps + first + r
        reach = tl.load(timing + row * C.TIMING + C.REACH, b < batch, 0.0)
        real, live = b < batch, reach > 0
        up = tl.load(upstream + b * up_sequence, real, 0.0)
        residual = load_rows(residuals + row * C.observed, real, i, C.observed)
        z = load_rows(activity + row * C.hidden, real, h, C.hidden)
        shock = load_rows(shocks + row * C.sources, real, h, C.sources)
        inputs = tl.trans(sigmoid(load_rows(x + (first + r + b) * C.observed, live, j, C.observed)))
        weighted = (up * reach)[:, None] * residual
        if C.lateral:
            inputs_residual += dot(inputs, weighted)
            inputs_z += dot(inputs, z)
        inputs_shock += dot(inputs, shock)
        residual_z += dot(tl.trans(residual), z * tl.where(live, 1 / reach, 0.0)[:, None])
        residual_sum, z_sum, shock_sum = residual_sum + weighted, z_sum + z, shock_sum + shock
        square_sum, count = square_sum + up[:, None] * residual * residual, count + up * live

    tiles = tl.cdiv(batch, C.group)
    square = tl.zeros((C.width, C.width), tl.float32)
    cross = tl.zeros((C.width, C.width), tl.float32)
    for tile in range(part, tiles, parts):
        both = products + (n.to(tl.int64) * tiles + tile) * 2 * C.width * C.width
        square += load_tile(both, C.width, h, C.hidden, h, C.hidden)
        cross += load_tile(both + C.width * C.width, C.width, h, C.sources, h, C.hidden)
    scale = layout.inverse_dispersion(log_dispersion, net, i, C)
    readout = layout.readout_of(weight + net * C.nodes * C.nodes, i, C) * scale[:, None]
    of_own = tl.sum(residual_sum, 0) - tl.sum(readout * tl.sum(z_sum, 0)[None, :], 1)
    of_lateral = tl.trans(inputs_residual - dot(inputs_z, tl.trans(readout)))
    of_readout = residual_z - dot(readout, square)
    squares = tl.sum(square_sum, 0) - tl.sum(readout * (residual_z + of_readout), 1)
    whiten = tl.trans(load_tile(whitening, C.hidden, h, C.sources, h, C.hidden))
    of_sensing = dot(whiten, tl.trans(inputs_shock))

    use = n // net_repeat // net_count * net_repeat + n % net_repeat
    out += (use.to(tl.int64) * parts + part) * total
    own, out = _field(out, net, net_count, C.nodes)
    tl.store(own + h, tl.sum(whiten * tl.sum(shock_sum, 0)[None, :], 1), h < C.hidden)
    tl.store(own + C.hidden + i, of_own * scale, i < C.observed)
    own, out = _field(out, net, net_count, C.nodes * C.nodes)
    store_tile(own, C.nodes, h, C.hidden, h, C.hidden, dot(whiten, cross))
    store_tile(own + C.hidden, C.nodes, h, C.hidden, j, C.observed, of_sensing)
    own += C.hidden * C.nodes
    store_tile(own, C.nodes, i, C.observed, h, C.hidden, of_readout * scale[:, None])
    store_tile(own + C.hidden, C.nodes, i, C.observed, j, C.observed, of_lateral * scale[:, None])
    own, out = _field(out, net, net_count, C.observed)
    tl.store(own + i, squares - tl.sum(count), i < C.observed)
    own, out = _field(out, net, net_count, C.observed)
    tl.store(own + i, squares, i < C.observed)
    own, out = _field(out, net, net_count, C.hidden * C.hidden)
    store_tile(own, C.hidden, h, C.hidden, h, C.hidden, square)
    _start_gradient(
        x, log_scale, coupling, observed_mean, observed_log_scale, timing, starts, upstream,
        up_sequence, base, batch, steps, net, net_count, out, part, parts, j, C,
    )  # fmt: skip


@triton.jit
def _start_gradient(
    x: tensor, log_scale: tensor, coupling: tensor, observed_mean: tensor,
    observed_log_scale: tensor, timing: tensor, starts: tensor, upstream: tensor,
    up_sequence: tensor, base: tensor, batch: tensor, steps: tensor, net: tensor, net_count: tensor,
    out: tensor, part: tensor, parts: tensor, o: tensor, C: tl.constexpr,
) -> None:  # fmt: skip
    """As `start.gradient`, for one part of the network's sequences."""
    h, of_coupling = tl.arange(0, C.width), tl.zeros((C.width, C.features), tl.float32)
    of_mean, of_scale = tl.zeros((C.width,), tl.float32), tl.zeros((C.width,), tl.float32)
    of_level, of_spread = tl.zeros((C.features,), tl.float32), tl.zeros((C.features,), tl.float32)
    for first in range(part * C.sum_rows, batch, parts * C.sum_rows):
        b = (first + tl.arange(0, C.sum_rows)).to(tl.int64)
        begun = tl.load(timing + (base + b) * steps * C.TIMING + C.PRESENT, b < batch, 0.0) > 0
        frames = load_rows(x + b * (steps + 1) * C.observed, begun, o, C.observed)
        if log_scale is not None:
            slope = hidden_start_slope(starts, log_scale, net, base + b, begun, C)
            of_mean += tl.sum(slope, 0)
            second = starts + (2 * (base + b) + 1) * C.width
            of_scale += tl.sum(load_rows(second, begun, h, C.hidden), 0)
            if coupling is not None:
                of_coupling += dot(tl.trans(slope), frames)
        if observed_mean is not None:
            up = tl.load(upstream + b * up_sequence, begun, 0.0)[:, None]
            error, log_spread = paths.standardised(
                frames, observed_mean, observed_log_scale, net, o, C
            )
            of_level += tl.sum(up * error * tl.exp(-log_spread), 0)
            of_spread += tl.sum(up * (error * error - 1), 0)
    if log_scale is not None:
        own, out = _field(out, net, net_count, C.hidden)
        tl.store(own + h, of_mean, h < C.hidden)
        own, out = _field(out, net, net_count, C.hidden)
        tl.store(own + h, of_scale, h < C.hidden)
    if coupling is not None:
        own, out = _field(out, net, net_count, C.hidden * C.observed)
        store_tile(own, C.observed, h, C.hidden, o, C.observed, of_coupling)
    if observed_mean is not None:
        own, out = _field(out, net, net_count, C.observed)
        tl.store(own + o, of_level, o < C.observed)
        own, out = _field(out, net, net_count, C.observed)
        tl.store(own + o, of_spread, o < C.observed)


@triton.jit
def hidden_start_slope(
    starts: tensor, log_scale: tensor, net: tensor, sequence: tensor, begun: tensor, C: tl.constexpr
) -> tensor:
    """Eq. 15 for the mean of each sequence's first hidden state."""
    h = tl.arange(0, C.width)
    scale = tl.exp(-tl.load(log_scale + net * C.hidden + h, h < C.hidden, 0.0))
    return load_rows(starts + sequence * 2 * C.width, begun, h, C.hidden) * scale[None, :]


@triton.jit
def _field(out: tensor, net: tensor, networks: tensor, size: tl.constexpr) -> tuple:
    """Where a network's numbers lie in the field that begins at `out`, and the next field."""
    return out + net * size, out + networks.to(tl.int64) * size
