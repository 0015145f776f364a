"""The recursion in Triton.

A program takes a block of one sequence's paths through every step, in registers. One launch finds
the weights; a second runs the same paths again and sums their moments, so no path is ever stored.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import tensor

from diffnet.kernels import Recursion, Rollout, plain

_BLOCK_PATHS = 32
_BLOCK_COLUMNS = 256
# Beyond these, the matrices outgrow the 99 KB of shared memory that many cards give a program.
MAX_NODES = {torch.float32: 64, torch.float64: 32}


def rollout(r: Recursion, out: Rollout) -> None:
    (sequences, length, hidden), sources = r.drive.shape, r.dispersion.shape[1]
    if max(hidden, sources) > MAX_NODES[r.drive.dtype]:
        return plain.rollout(r, out)
    paths = out.weights.shape[1]
    log_weights = torch.empty_like(out.weights, dtype=torch.float64)
    arguments = (
        *r, log_weights, *out[1:], length, paths, sequences // len(r.recurrent),
        len(r.start), r.start.shape[1], len(r.steps), len(r.counts),
    )  # fmt: skip
    sizes = tile_sizes(hidden, sources)
    with torch.cuda.device_of(r.drive):
        paths_kernel[sequences, triton.cdiv(paths, _BLOCK_PATHS)](*arguments, False, **sizes)
        out.weights.copy_(log_weights.softmax(-1))
        out.log_mean_weight.copy_(log_weights.logsumexp(-1) - math.log(paths))
        if len(out.activity):
            out.activity.zero_()
            out.noise.zero_()
            paths_kernel[sequences, 1](*arguments, True, **sizes)


def noise(seed: Tensor, keys: Tensor, first: int, out: Tensor) -> None:
    _, length, width = out.shape
    with torch.cuda.device_of(out):
        noise_kernel[len(keys), triton.cdiv(width, _BLOCK_COLUMNS)](
            seed, keys, out, first, length, width, _BLOCK_COLUMNS
        )


def tile_size(size: int) -> int:
    """`tl.dot` needs powers of two from 16 up."""
    return max(16, triton.next_power_of_2(size))


def tile_sizes(hidden: int, sources: int) -> dict[str, int]:
    """The kernel's compile-time sizes."""
    padded = {"PATHS": _BLOCK_PATHS, "NODES": tile_size(hidden), "SOURCES": tile_size(sources)}
    return {"H": hidden, "K": sources} | padded


@triton.jit
def _box_muller(a: tensor, b: tensor) -> tuple:
    uniform = ((a >> 1).to(tl.float32) + 0.5) * 2.0**-31
    radius = tl.sqrt(tl.maximum(-2 * tl.log(uniform), 0.0))
    angle = b.to(tl.int32, bitcast=True).to(tl.float32) * (3.141592653589793 * 2.0**-31)
    return radius * tl.cos(angle), radius * tl.sin(angle)


@triton.jit
def _four_steps(seed: tensor, key: tensor, quarter: tensor, column: tensor) -> tuple:
    """The numbers of `cpu_noise.four_steps`."""
    zero = column * 0
    a, b, c, d = tl.philox(
        seed,
        column.to(tl.uint32),
        (zero + quarter).to(tl.uint32),
        (zero + key).to(tl.uint32),
        (zero + (key >> 32)).to(tl.uint32),
    )
    first, second = _box_muller(a, b)
    third, fourth = _box_muller(c, d)
    return first, second, third, fourth


@triton.jit(do_not_specialize=["first", "length", "width"])
def noise_kernel(
    seed: tensor,
    keys: tensor,
    out: tensor,
    first: tensor,
    length: tensor,
    width: tensor,
    COLUMNS: tl.constexpr,
) -> None:
    m = tl.program_id(0).to(tl.int64)
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    for t in range(length):
        step = first + t
        a, b, c, d = _four_steps(tl.load(seed), tl.load(keys + m), step >> 2, column)
        even, odd = tl.where((step & 2) == 0, a, c), tl.where((step & 2) == 0, b, d)
        value = tl.where((step & 1) == 0, even, odd)
        tl.store(out + (m * length + t) * width + column, value, column < width)


@triton.jit
def exact_dot(a: tensor, b: tensor) -> tensor:
    # Not TF32: ten bits would not survive the sum over a long sequence.
    return tl.dot(a, b, input_precision="ieee", out_dtype=a.dtype)


@triton.jit
def _accumulate(pointers: tensor, values: tensor, mask: tensor) -> None:
    tl.store(pointers, tl.load(pointers, mask, 0.0) + values, mask)


# Sizes that change from call to call must not each compile a kernel of their own.
_SIZES = ["length", "paths", "group", "start_rows", "start_paths", "step_rows", "count_rows"]


@triton.jit(do_not_specialize=_SIZES)
def paths_kernel(
    start: tensor, drive: tensor, evidence: tensor, recurrent: tensor, curvature: tensor,
    dispersion: tensor, steps: tensor, counts: tensor, seed: tensor, keys: tensor,
    log_weights: tensor, weights: tensor, activity: tensor, activity_square: tensor, noise: tensor,
    noise_activity: tensor, length: tensor, paths: tensor, group: tensor, start_rows: tensor,
    start_paths: tensor, step_rows: tensor, count_rows: tensor, MOMENTS: tl.constexpr,
    H: tl.constexpr, K: tl.constexpr, PATHS: tl.constexpr, NODES: tl.constexpr,
    SOURCES: tl.constexpr,
) -> None:  # fmt: skip
    m = tl.program_id(0).to(tl.int64)
    dtype = drive.dtype.element_ty
    i, k = tl.arange(0, NODES), tl.arange(0, SOURCES)
    is_node, is_source = i < H, k < K
    in_square = is_node[:, None] & is_node[None, :]
    in_cross = is_source[:, None] & is_node[None, :]
    transposed = m // group * H * H + i[:, None] + i[None, :] * H
    pull = tl.load(recurrent + transposed, in_square, 0.0)
    bend = tl.load(curvature + transposed, in_square, 0.0)
    shake = tl.load(dispersion + k[:, None] + i[None, :] * K, in_cross, 0.0)
    count = tl.load(counts + m % count_rows).to(tl.int32)
    seed_value, key = tl.load(seed), tl.load(keys + m)
    square, cross = tl.zeros((NODES, NODES), dtype), tl.zeros((SOURCES, NODES), dtype)

    for first in range(tl.program_id(1) * PATHS, paths, tl.num_programs(1) * PATHS):
        p = first + tl.arange(0, PATHS)
        origin = m % start_rows * start_paths + tl.minimum(p, start_paths - 1)
        state = tl.load(start + origin[:, None] * H + i[None, :], is_node[None, :], 0.0)
        score = tl.zeros((PATHS,), tl.float64)
        if MOMENTS:
            share = tl.load(weights + m * paths + p, p < paths, 0.0)[:, None]
        now = tl.zeros((PATHS, SOURCES), tl.float32)
        second, third, fourth = now, now, now

        for t in range(count):
            if t % 4 == 0:
                column = p[:, None] * K + k[None, :]
                now, second, third, fourth = _four_steps(seed_value, key, t // 4, column)
            shocks = now.to(dtype)
            now, second, third = second, third, fourth
            table, row = steps + (m % step_rows * length + t) * 4, m * length + t
            decay, gain = tl.load(table), tl.load(table + 1)
            spread, reach = tl.load(table + 2), tl.load(table + 3)

            z = tl.sigmoid(state)
            if MOMENTS:
                weighted = share * z
                pushed = shocks * tl.where(t + 1 < count, gain / spread, 0.0)
                _accumulate(activity + row * H + i, tl.sum(weighted, 0), is_node)
                _accumulate(noise + row * K + k, tl.sum(share * pushed, 0), is_source)
                square += exact_dot(tl.trans(z * (reach * reach)), weighted)
                cross += exact_dot(tl.trans(pushed), weighted)
            else:
                slope = tl.load(evidence + row * H + i, is_node, 0.0)[None, :]
                slope -= reach / 2 * exact_dot(z, bend)
                score += (reach * tl.sum(z * slope, 1)).to(tl.float64)
            drift = tl.load(drive + row * H + i, is_node, 0.0)[None, :] + exact_dot(z, pull)
            state = decay * state + gain * drift + spread * exact_dot(shocks, shake)

        if MOMENTS:
            tl.debug_barrier()  # the next block reads the sums that this one wrote
        else:
            tl.store(log_weights + m * paths + p, score, p < paths)

    if MOMENTS:
        tl.store(activity_square + (m * H + i[:, None]) * H + i[None, :], square, in_square)
        tl.store(noise_activity + (m * K + k[:, None]) * H + i[None, :], cross, in_cross)
