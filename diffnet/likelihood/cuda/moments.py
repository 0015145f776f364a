"""The third kernel runs the same paths again, and keeps the moments that eq. 15 needs."""

import triton
import triton.language as tl
from triton.language import tensor

from diffnet.kernels.cuda.noise import four_steps
from diffnet.kernels.cuda.tiles import half_dot, halves, load_in_place, load_rows
from diffnet.likelihood.cuda import paths
from diffnet.likelihood.cuda.layout import Sizes, row_of
from seqbatch.kernels.triton_jit import kernel


@kernel
def moments_kernel(
    x: tensor, weight: tensor, mean: tensor, log_scale: tensor, coupling: tensor, spread: tensor,
    dispersion: tensor, keys: tensor, seed: tensor, table: tensor, timing: tensor, weights: tensor,
    batch: tensor, steps: tensor, net_repeat: tensor, net_count: tensor, x_repeat: tensor,
    x_count: tensor, keys_repeat: tensor, keys_count: tensor, keys_batch: tensor, upstream: tensor,
    up_network: tl.int64, up_sequence: tl.int64, activity: tensor, shocks: tensor, starts: tensor,
    products: tensor, hidden: tensor, observed: tensor, nodes: tensor, sources: tensor,
    start_sources: tensor, path_count: tensor, chunk_size: tensor, group: tensor, C: tl.constexpr,
) -> None:  # fmt: skip
    """With u = upstream, each step gets u · reach² · E[z] and u · push · E[ε].

    Each tile gets the sum of their products with z, and each sequence u · E[ε] and
    u · E[ε² − 1] of a learned start.
    """
    chunk_size, group = paths.grouping(chunk_size, group, C)
    D = Sizes(hidden, observed, nodes, sources, start_sources, path_count, chunk_size, group)
    n, first, b, place, real = paths.locate(batch, D, C)
    net, base, h = row_of(n, net_repeat, net_count), n.to(tl.int64) * batch, tl.arange(0, C.width)
    frame = x + (row_of(n, x_repeat, x_count) * batch + b) * (steps + 1) * D.observed
    begun = tl.load(timing + (base + b) * steps * C.TIMING + C.PRESENT) > 0
    seed, key = tl.load(seed), paths.keys_of(keys, n, b, keys_repeat, keys_count, keys_batch)
    matrices = paths.matrices(weight + net * D.nodes * D.nodes, dispersion, D, C)

    g, pair = tl.arange(0, 16), tl.arange(0, 2 * C.width)[:, None]
    members = (tl.arange(0, C.rows)[:, None] // D.chunk == g[None, :]).to(tl.float16)
    sequence, kept = base + first + g, (g < D.group) & (first + g < batch)
    upper, node = pair < C.width, pair % C.width
    size = tl.where(upper, D.hidden, D.sources)
    means = tl.where(upper, activity, shocks) + sequence[None, :] * steps * size + node
    stored = kept[None, :] & (node < size)

    # Every factor is divided by its largest value in the tile, to stay within float16's range.
    up = tl.load(upstream + n.to(tl.int64) * up_network + b.to(tl.int64) * up_sequence, real, 0.0)
    unit = tl.maximum(tl.max(tl.abs(up)), 1e-30) / 1024  # 1024 times the largest ε² still fits
    top_reach = _largest(timing + sequence * steps * C.TIMING + C.REACH, kept, steps, C)
    top_push = _largest(timing + sequence * steps * C.TIMING + C.PUSH, kept, steps, C)
    units = unit * tl.where(upper, top_reach * top_reach, top_push)

    total = tl.zeros((2 * C.width, C.width), tl.float32)
    for chunk in range(0, D.paths if C.chunked else 1, C.rows):
        path = chunk + place
        share = tl.load(weights + (base + b) * D.paths + path, real & (path < D.paths), 0.0)
        share = (share * (up / unit))[:, None]
        state, drawn = paths.first_states(
            mean, log_scale, coupling, spread, net, frame, begun, seed, key, path, D, C
        )
        if log_scale is not None:
            both = _stacked(share * drawn, share * (drawn * drawn - 1), C)
            pointers = starts + sequence[None, :] * 2 * C.width + pair
            _add(pointers, unit * _sum(both, members), kept[None, :], chunk, C)
        row = (table + (base + b) * steps * 2 * C.width)[:, None] + h[None, :]
        step = paths.timing_of(timing, base, base + b, steps, C)
        column = paths.noise_columns(path, D, C)
        for quarter in range(tl.cdiv(steps, 4)):
            noise = four_steps(seed, key[:, None], quarter, column)
            for k in tl.static_range(4):
                t = tl.minimum(4 * quarter + k, steps - 1).to(tl.int64)
                live = 4 * quarter + k < steps
                now, drive = step + t * C.TIMING, load_in_place(row + t * 2 * C.width)
                # The last step has no push, so repeating it adds nothing.
                reach = load_in_place(now + C.REACH) * (1 / top_reach)
                push = load_in_place(now + C.PUSH) * (1 / top_push)
                z = paths.activities(state, live, C)
                parts = halves(z)
                pushed = tl.where(h[None, :] < C.columns, share * push * noise[k], 0.0)
                both = _stacked(share * (reach * reach) * z, pushed, C)
                # Sum over time outside the product: tensor cores truncate as they accumulate.
                total += half_dot(both, parts)
                _add(means + t * size, units * _sum(both, members), stored & live, chunk, C)
                state = paths.advance(state, parts, noise[k], drive, now, matrices, C)
        tl.debug_barrier()  # the next chunk adds to what this one stored
    products += tl.program_id(0).to(tl.int64) * 2 * C.width * C.width
    tl.store(products + pair * C.width + h[None, :], units * total)


@triton.jit
def _largest(column: tensor, kept: tensor, steps: tensor, C: tl.constexpr) -> tensor:
    """Of one column of some sequences' `timing`."""
    top = tl.full((16, 32), 1e-15, tl.float32)
    for first in range(0, steps, 32):
        at = (first + tl.arange(0, 32)).to(tl.int64) * C.TIMING
        top = tl.maximum(top, load_rows(column, kept, at, steps.to(tl.int64) * C.TIMING))
    return tl.max(top)


@triton.jit
def _stacked(upper: tensor, lower: tensor, C: tl.constexpr) -> tuple:
    """The halves of one transpose above the other: tall enough for the warps to share its rows."""
    high, low = halves(tl.reshape(tl.permute(tl.join(upper, lower), 0, 2, 1), C.rows, 2 * C.width))
    return tl.trans(high), tl.trans(low)


@triton.jit
def _sum(parts: tl.tuple, members: tensor) -> tensor:
    """Over each sequence's paths."""
    return tl.dot(parts[0], members, tl.dot(parts[1], members))


@triton.jit
def _add(pointers: tensor, values: tensor, mask: tensor, chunk: tensor, C: tl.constexpr) -> None:
    if C.chunked:
        values += tl.load(pointers, mask & (chunk > 0), 0.0)
    tl.store(pointers, values, mask)
