"""The particle filter in Triton: a program holds all the paths of one sequence."""

import torch
import triton.language as tl
from torch import Tensor
from triton.language import tensor

from diffnet.kernels.arguments import Filtered, Filtering
from diffnet.kernels.cuda.tiles import exact_dot, tile_size
from seqbatch.kernels.triton_jit import kernel

_MAX_PATHS = 128  # resampling compares every pair of paths
# Beyond these, the matrices outgrow a program's shared memory.
_MAX_NODES = {torch.float32: 64, torch.float64: 32}


def fits(push: Tensor) -> bool:
    return push.shape[2] <= _MAX_PATHS and push.shape[3] <= _MAX_NODES[push.dtype]


def run_filter(f: Filtering, threshold: float, out: Filtered) -> None:
    sequences, length, paths, hidden = f.push.shape
    with torch.cuda.device_of(f.push):
        filter_kernel[(sequences,)](
            *f, *out, threshold, length, paths, sequences // len(f.recurrent),
            hidden, tile_size(paths), tile_size(hidden),
        )  # fmt: skip


@kernel
def filter_kernel(
    start: tensor, push: tensor, evidence: tensor, tilt: tensor, recurrent: tensor,
    curvature: tensor, steps: tensor, counts: tensor, offsets: tensor, log_gains: tensor,
    states: tensor, log_weights: tensor, shares: tensor, parents: tensor, threshold: tensor,
    length: tensor, paths: tensor, group: tensor, H: tensor, PATHS: tl.constexpr,
    NODES: tl.constexpr,
) -> None:  # fmt: skip
    m = tl.program_id(0).to(tl.int64)
    dtype = push.dtype.element_ty
    p, i = tl.arange(0, PATHS), tl.arange(0, NODES)
    is_path, is_node = p < paths, i < H
    tile, in_tile = p[:, None] * H + i[None, :], is_path[:, None] & is_node[None, :]
    transposed = m // group * H * H + i[:, None] + i[None, :] * H
    recurrent_tile = tl.load(recurrent + transposed, is_node[:, None] & is_node[None, :], 0.0)
    curvature_tile = tl.load(curvature + transposed, is_node[:, None] & is_node[None, :], 0.0)
    count, frame = tl.load(counts + m), m * (length + 1)

    even = tl.where(is_path, -tl.log(paths.to(tl.float64)), float("-inf"))
    h, score = tl.load(start + m * paths * H + tile, in_tile, 0.0), even
    tl.store(states + frame * paths * H + tile, h, in_tile)
    tl.store(log_weights + frame * paths + p, score.to(dtype), is_path)
    for t in range(length):
        row, live = m * length + t, t < count
        table = steps + row * 4
        decay, gain, reach = tl.load(table), tl.load(table + 1), tl.load(table + 3)
        z = tl.sigmoid(h)
        slope = tl.load(evidence + row * H + i, is_node, 0.0)[None, :]
        slope -= reach * reach / 2 * exact_dot(z, curvature_tile)
        terms = z * slope + h * tl.load(tilt + row * H + i, is_node, 0.0)[None, :]
        score += tl.where(live, tl.sum(terms, 1), 0.0).to(tl.float64)
        peak = tl.max(score)
        log_total = peak + tl.log(tl.sum(tl.exp(score - peak)))
        score -= log_total

        weights = tl.exp(score)
        due = live & (tl.sum(weights * weights) * threshold * paths > 1)
        h_moved, parent = decay * h + gain * exact_dot(z, recurrent_tile), p
        if due:
            marks = (p + tl.load(offsets + row).to(tl.float64)) / paths
            passed = tl.cumsum(weights, 0)[None, :] < marks[:, None]
            parent = tl.minimum(tl.sum(passed.to(tl.int32), 1), paths - 1)
            h_moved = tl.gather(h_moved, tl.broadcast_to(parent[:, None], (PATHS, NODES)), 0)
            score = even
        h = tl.where(live, h_moved + tl.load(push + row * paths * H + tile, in_tile, 0.0), h)
        tl.store(log_gains + row, tl.where(live, log_total, 0.0).to(dtype))
        tl.store(parents + row * paths + p, parent.to(tl.int64), is_path)
        tl.store(states + (frame + t + 1) * paths * H + tile, h, in_tile)
        tl.store(log_weights + (frame + t + 1) * paths + p, score.to(dtype), is_path)

    tl.debug_barrier()  # the parents are read back by other threads than wrote them
    share = tl.exp(score).to(dtype)
    tl.store(shares + (frame + length) * paths + p, share, is_path)
    for back in range(length):
        step = length - 1 - back
        born_of = tl.load(parents + (m * length + step) * paths + p, is_path, -1)
        share = tl.sum(tl.where(born_of[None, :] == p[:, None], share[None, :], 0.0), 1)
        tl.store(shares + (frame + step) * paths + p, share, is_path)
