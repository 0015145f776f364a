"""The Triton kernels for large models. `values` are float64 logarithms, `(M, B, T, S)`.

A sweep goes from a sequence's first frame on, or with BACKWARD from its last frame back.
"""
# mypy: allow-untyped-defs

import triton
import triton.language as tl

from hmm.kernels.cuda.passes import SAFE, trace_back
from hmm.kernels.cuda.semiring import NOTHING, accumulate
from seqbatch.kernels.triton_jit import kernel

_DEPTH = tl.constexpr(64)  # source states in one matrix product
_ROWS = tl.constexpr(16)  # frames in one
_SAFE_LOG = tl.constexpr(40.0)  # no factor below exp of this makes up for another's underflow


@kernel
def sweep_sparse(
    values, lengths, sources, weights, batch, frames, S, K,
    BLOCK_S: tl.constexpr, BLOCK_K: tl.constexpr, BACKWARD: tl.constexpr, BEST: tl.constexpr,
):  # fmt: skip
    """One sequence a program. Each state has K `sources` and log `weights`, `(M, S, K)`."""
    n = tl.program_id(0).to(tl.int64)
    length, lists = tl.load(lengths + n), n // batch * S * K
    for step in range(1, length):
        own = values + (n * frames + (length - 1 - step if BACKWARD else step)) * S
        before = own + S if BACKWARD else own - S
        for first in range(0, S, BLOCK_S):
            states = first + tl.arange(0, BLOCK_S)
            top = tl.full((BLOCK_S,), NOTHING, tl.float64)
            summed = tl.zeros((BLOCK_S,), weights.dtype.element_ty)
            for start in range(0, K, BLOCK_K):
                slots = start + tl.arange(0, BLOCK_K)[None, :]
                arcs = lists + states[:, None].to(tl.int64) * K + slots
                inside = (states[:, None] < S) & (slots < K)
                options = tl.load(before + tl.load(sources + arcs, inside, 0))
                options += tl.load(weights + arcs, inside, NOTHING)
                top, summed = accumulate(top, summed, options, BEST)
            top += tl.log(tl.maximum(summed, 1.0))
            tl.store(own + states, top + tl.load(own + states, states < S), states < S)
        tl.debug_barrier()  # the next step reads what other threads wrote


@kernel
def step_dense(
    values, lengths, matrix, peaks, batch, frames, step, S,
    B: tl.constexpr, TILE: tl.constexpr, PRODUCTS: tl.constexpr,
    BACKWARD: tl.constexpr, BEST: tl.constexpr,
):  # fmt: skip
    """One frame, for B sequences and TILE target states. `peaks` is each target's best arc.

    With PRODUCTS it multiplies probabilities, and starts again in logarithms if a sum is tiny.
    """
    model = (tl.program_id(0) // tl.cdiv(batch, B)).to(tl.int64)
    b = tl.program_id(0) % tl.cdiv(batch, B) * B + tl.arange(0, B)[:, None]
    j = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    length = tl.load(lengths + model * batch + b, b < batch, 0)
    own = values + ((model * batch + b) * frames + (length - 1 - step if BACKWARD else step)) * S
    before, live = own + S if BACKWARD else own - S, step < length
    source_stride = 1 if BACKWARD else S
    matrix += model * S * S + j.to(tl.int64) * (S if BACKWARD else 1)

    exact, result = True, tl.full((B, TILE), NOTHING, tl.float64)
    summed = tl.zeros((B, TILE), peaks.dtype.element_ty)
    if PRODUCTS:
        peak = tl.load(peaks + model * S + j, j < S, 0.0)
        top = tl.full((B,), NOTHING, tl.float64)
        for first in range(0, S, _DEPTH):
            x, arcs = _factors(before, live, matrix, j < S, source_stride, first, S, _DEPTH)
            higher = tl.maximum(top, tl.max(x, 1))
            base = tl.where(higher > NOTHING, higher, 0.0)
            shares = tl.exp((x - base[:, None]).to(tl.float32))
            summed *= tl.exp((top - base).to(tl.float32))[:, None]
            summed += tl.dot(shares, tl.exp(arcs - peak), input_precision="ieee")
            top = higher
        exact = tl.min(tl.where(live & (j < S), summed, 1.0)) < SAFE
        if not exact:
            result = top[:, None] + peak + tl.log(summed)
    if exact:
        summed = tl.zeros_like(summed)
        for first in range(0, S, 64 // B):
            x, arcs = _factors(before, live, matrix, j < S, source_stride, first, S, 64 // B)
            result, summed = accumulate(result, summed, x[:, :, None] + arcs[None, :, :], BEST)
        result += tl.log(tl.maximum(summed, 1.0))
    tl.store(own + j, result + tl.load(own + j, live & (j < S)), live & (j < S))


@triton.jit
def _factors(before, live, matrix, real, stride, first, S, COUNT: tl.constexpr):
    """The values of COUNT source states, and their arcs."""
    i = first + tl.arange(0, COUNT)
    x = tl.load(before + i[None, :], live & (i < S)[None, :], NOTHING)
    return x, tl.load(matrix + i[:, None].to(tl.int64) * stride, (i < S)[:, None] & real, NOTHING)


@kernel
def count_transitions(
    alpha,
    beta,  # (M, B, steps + 1, S), from frame `start` on, less each frame's log normaliser
    weights,  # (M, B)
    transition,
    counts,  # (parts, M, S, S)
    batch, frames, start, steps, S, TILE: tl.constexpr, PRODUCTS: tl.constexpr,
):  # fmt: skip
    """Adds Σ weight · exp(α[t, i] + transition[i, j] + β[t + 1, j]) to one tile of the counts.

    Each program has its own sums, so results do not depend on the order in which programs run.
    """
    side, tile = tl.cdiv(S, TILE), tl.program_id(0).to(tl.int64)
    model, part, parts = tile // (side * side), tl.program_id(1), tl.num_programs(1)
    i = tile // side % side * TILE + tl.arange(0, TILE)
    j = tile % side * TILE + tl.arange(0, TILE)
    place, inside = (model * S + i[:, None]) * S + j[None, :], (i < S)[:, None] & (j < S)[None, :]
    arcs = tl.load(transition + place, inside, NOTHING)
    peak, flows = tl.max(arcs), tl.zeros((TILE, TILE), tl.float64)
    pairs = tl.where(peak > NOTHING, batch * steps, 0)
    for first in range(part * _ROWS, pairs, parts * _ROWS):
        exact = True
        if PRODUCTS:
            pair = first + tl.arange(0, _ROWS)[:, None]
            n, t, used = model * batch + pair // steps, pair % steps, pair < pairs
            x = tl.load(alpha + (n * frames + start + t) * S + i[None, :], used & (i < S), NOTHING)
            y = tl.load(beta + (n * (steps + 1) + t + 1) * S + j[None, :], used & (j < S), NOTHING)
            top = tl.max(x, 1)[:, None]
            y += top + peak
            exact = tl.max(y) > _SAFE_LOG
            if not exact:
                leaving = tl.exp((x - tl.where(top > NOTHING, top, 0.0)).to(tl.float32))
                arriving = tl.exp(y.to(tl.float32)) * tl.load(weights + n, used, 0.0)
                products = tl.dot(tl.trans(leaving), arriving, input_precision="ieee")
                flows += products * tl.exp(arcs - peak)
        if exact:
            for one in range(first, tl.minimum(first + _ROWS, pairs)):
                row, now = model * batch + one // steps, one % steps
                left = tl.load(alpha + (row * frames + start + now) * S + i, i < S, NOTHING)
                right = tl.load(beta + (row * (steps + 1) + now + 1) * S + j, j < S, NOTHING)
                logs = tl.minimum(left[:, None] + arcs + right[None, :], 0.0)
                flows += tl.exp(logs.to(arcs.dtype)) * tl.load(weights + row)
    counts += part.to(tl.int64) * (tl.num_programs(0) // (side * side)) * S * S + place
    tl.store(counts, tl.load(counts, inside) + flows, inside)


@kernel
def trace_paths(alpha, lengths, transition, uniform, paths, batch, frames, S, SP: tl.constexpr):
    """One sequence a program. `lengths` are 0 where there is no legal path."""
    model, n = tl.program_id(0) // batch, tl.program_id(0).to(tl.int64) + tl.arange(0, 1)
    left, states = tl.load(lengths + n).to(tl.int32), tl.cast(S, tl.int64)
    trace_back(
        tl.zeros((1,), tl.int32), transition + model * states * states,
        alpha + n[:, None] * frames * S + tl.arange(0, SP)[None, :],
        None if uniform is None else uniform + n * frames, paths + n * frames,
        left, tl.max(left), left, states,
    )  # fmt: skip
