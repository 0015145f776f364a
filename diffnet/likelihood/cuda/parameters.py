"""The fourth kernel: eq. 15 for the parameters, from the moments."""

import triton
import triton.language as tl
from triton.language import tensor

from diffnet.kernels.cuda.tiles import dot, load_rows, load_tile, sigmoid, store_tile
from diffnet.likelihood.cuda import layout, paths
from diffnet.likelihood.cuda.layout import Sizes, row_of
from seqbatch.kernels.triton_jit import kernel


@kernel
def parameters_kernel(
    x: tensor, weight: tensor, log_dispersion: tensor, log_scale: tensor, coupling: tensor,
    observed_mean: tensor, observed_log_scale: tensor, whitening: tensor, timing: tensor,
    residuals: tensor, upstream: tensor, up_network: tl.int64, up_sequence: tl.int64,
    activity: tensor, shocks: tensor, starts: tensor, batch: tensor, steps: tensor,
    net_repeat: tensor, net_count: tensor, x_repeat: tensor, x_count: tensor, products: tensor,
    out: tensor, parts: tensor, total: tl.int64, hidden: tensor, observed: tensor, nodes: tensor,
    sources: tensor, start_sources: tensor, path_count: tensor, chunk_size: tensor, group: tensor,
    C: tl.constexpr,
) -> None:  # fmt: skip
    """One part of a network's steps, for the weights from the features `j` to the features `i`.

    A row of `out` holds the `total` numbers of `sum_places`, for one part of one use of the
    networks. Programs that share `i` or `j` store the same numbers in the same places.
    """
    D = Sizes(hidden, observed, nodes, sources, start_sources, path_count, chunk_size, group)
    n, part, r = tl.program_id(0) // parts, tl.program_id(0) % parts, tl.arange(0, C.sum_rows)
    i = tl.program_id(1) * C.features + tl.arange(0, C.features)
    j = tl.program_id(2) * C.features + tl.arange(0, C.features)
    net, base, h = row_of(n, net_repeat, net_count), n.to(tl.int64) * batch, tl.arange(0, C.width)
    x += row_of(n, x_repeat, x_count) * batch * (steps + 1) * D.observed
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
        residual = load_rows(residuals + row * D.observed, real, i, D.observed)
        z = load_rows(activity + row * D.hidden, real, h, D.hidden)
        shock = load_rows(shocks + row * D.sources, real, h, D.sources)
        inputs = tl.trans(sigmoid(load_rows(x + (first + r + b) * D.observed, live, j, D.observed)))
        weighted = (up * reach)[:, None] * residual
        if C.lateral:
            inputs_residual += dot(inputs, weighted)
            inputs_z += dot(inputs, z)
        inputs_shock += dot(inputs, shock)
        residual_z += dot(tl.trans(residual), z * tl.where(live, 1 / reach, 0.0)[:, None])
        residual_sum, z_sum, shock_sum = residual_sum + weighted, z_sum + z, shock_sum + shock
        square_sum, count = square_sum + up[:, None] * residual * residual, count + up * live

    tiles = tl.cdiv(batch, D.group)
    square = tl.zeros((C.width, C.width), tl.float32)
    cross = tl.zeros((C.width, C.width), tl.float32)
    for tile in range(part, tiles, parts):
        both = products + (n.to(tl.int64) * tiles + tile) * 2 * C.width * C.width
        square += load_tile(both, C.width, h, D.hidden, h, D.hidden)
        cross += load_tile(both + C.width * C.width, C.width, h, D.sources, h, D.hidden)
    scale = layout.inverse_dispersion(log_dispersion, net, i, D, C)
    readout = layout.readout_of(weight + net * D.nodes * D.nodes, i, D, C) * scale[:, None]
    of_own = tl.sum(residual_sum, 0) - tl.sum(readout * tl.sum(z_sum, 0)[None, :], 1)
    of_lateral = tl.trans(inputs_residual - dot(inputs_z, tl.trans(readout)))
    of_readout = residual_z - dot(readout, square)
    squares = tl.sum(square_sum, 0) - tl.sum(readout * (residual_z + of_readout), 1)
    whiten = tl.trans(load_tile(whitening, D.hidden, h, D.sources, h, D.hidden))
    of_sensing = dot(whiten, tl.trans(inputs_shock))

    use = n // net_repeat // net_count * net_repeat + n % net_repeat
    out += (use.to(tl.int64) * parts + part) * total
    own, out = _field(out, net, net_count, D.nodes)
    tl.store(own + h, tl.sum(whiten * tl.sum(shock_sum, 0)[None, :], 1), h < D.hidden)
    tl.store(own + D.hidden + i, of_own * scale, i < D.observed)
    own, out = _field(out, net, net_count, D.nodes * D.nodes)
    store_tile(own, D.nodes, h, D.hidden, h, D.hidden, dot(whiten, cross))
    store_tile(own + D.hidden, D.nodes, h, D.hidden, j, D.observed, of_sensing)
    own += D.hidden * D.nodes
    store_tile(own, D.nodes, i, D.observed, h, D.hidden, of_readout * scale[:, None])
    store_tile(own + D.hidden, D.nodes, i, D.observed, j, D.observed, of_lateral * scale[:, None])
    own, out = _field(out, net, net_count, D.observed)
    tl.store(own + i, squares - tl.sum(count), i < D.observed)
    own, out = _field(out, net, net_count, D.observed)
    tl.store(own + i, squares, i < D.observed)
    own, out = _field(out, net, net_count, D.hidden * D.hidden)
    store_tile(own, D.hidden, h, D.hidden, h, D.hidden, square)
    _start_gradient(
        x, log_scale, coupling, observed_mean, observed_log_scale, timing, starts, upstream,
        up_sequence, base, batch, steps, net, net_count, out, part, parts, j, D, C,
    )  # fmt: skip


@triton.jit
def _start_gradient(
    x: tensor, log_scale: tensor, coupling: tensor, observed_mean: tensor,
    observed_log_scale: tensor, timing: tensor, starts: tensor, upstream: tensor,
    up_sequence: tensor, base: tensor, batch: tensor, steps: tensor, net: tensor, net_count: tensor,
    out: tensor, part: tensor, parts: tensor, o: tensor, D: tl.tuple, C: tl.constexpr,
) -> None:  # fmt: skip
    """As `start.gradient`, for one part of the network's sequences."""
    h, of_coupling = tl.arange(0, C.width), tl.zeros((C.width, C.features), tl.float32)
    of_mean, of_scale = tl.zeros((C.width,), tl.float32), tl.zeros((C.width,), tl.float32)
    of_level, of_spread = tl.zeros((C.features,), tl.float32), tl.zeros((C.features,), tl.float32)
    for first in range(part * C.sum_rows, batch, parts * C.sum_rows):
        b = (first + tl.arange(0, C.sum_rows)).to(tl.int64)
        begun = tl.load(timing + (base + b) * steps * C.TIMING + C.PRESENT, b < batch, 0.0) > 0
        frames = load_rows(x + b * (steps + 1) * D.observed, begun, o, D.observed)
        if log_scale is not None:
            slope = hidden_start_slope(starts, log_scale, net, base + b, begun, D, C)
            of_mean += tl.sum(slope, 0)
            second = starts + (2 * (base + b) + 1) * C.width
            of_scale += tl.sum(load_rows(second, begun, h, D.hidden), 0)
            if coupling is not None:
                of_coupling += dot(tl.trans(slope), frames)
        if observed_mean is not None:
            up = tl.load(upstream + b * up_sequence, begun, 0.0)[:, None]
            error, log_spread = paths.standardised(
                frames, observed_mean, observed_log_scale, net, o, D
            )
            of_level += tl.sum(up * error * tl.exp(-log_spread), 0)
            of_spread += tl.sum(up * (error * error - 1), 0)
    if log_scale is not None:
        own, out = _field(out, net, net_count, D.hidden)
        tl.store(own + h, of_mean, h < D.hidden)
        own, out = _field(out, net, net_count, D.hidden)
        tl.store(own + h, of_scale, h < D.hidden)
    if coupling is not None:
        own, out = _field(out, net, net_count, D.hidden * D.observed)
        store_tile(own, D.observed, h, D.hidden, o, D.observed, of_coupling)
    if observed_mean is not None:
        own, out = _field(out, net, net_count, D.observed)
        tl.store(own + o, of_level, o < D.observed)
        own, out = _field(out, net, net_count, D.observed)
        tl.store(own + o, of_spread, o < D.observed)


@triton.jit
def hidden_start_slope(
    starts: tensor,
    log_scale: tensor,
    net: tensor,
    sequence: tensor,
    begun: tensor,
    D: tl.tuple,
    C: tl.constexpr,
) -> tensor:
    """Eq. 15 for the mean of each sequence's first hidden state."""
    h = tl.arange(0, C.width)
    scale = tl.exp(-tl.load(log_scale + net * D.hidden + h, h < D.hidden, 0.0))
    return load_rows(starts + sequence * 2 * C.width, begun, h, D.hidden) * scale[None, :]


@triton.jit
def _field(out: tensor, net: tensor, networks: tensor, size: tensor) -> tuple:
    """Where a network's numbers lie in the field that begins at `out`, and the next field."""
    return out + net * size, out + networks.to(tl.int64) * size
