"""The Triton kernels. They work on float64 logarithms, so nothing underflows or drifts.

Only differences go through exp and log, at the inputs' precision. Transitions come as lists: each
of the S states has K `neighbours` and as many log `weights`, padded with −∞.
"""
# mypy: allow-untyped-defs

import triton
import triton.language as tl

NOTHING = tl.constexpr(float("-inf"))


@triton.jit
def _exp(x, like):
    return tl.exp(x.to(like.dtype.element_ty))


@triton.jit(do_not_specialize=["batch", "frames"])
def sweep(
    evidence,  # (N, T, S)
    lengths,  # (N,)
    neighbours,  # (directions, M, S, K)
    weights,
    alphas,  # (directions, N, T, S), a copy of `evidence` to begin with
    batch,
    frames,
    S,
    K,
    BEST: tl.constexpr,
    BLOCK_S: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    """α[t] = evidence[t] + the log-sum, or the best, of α[t − 1] + weight over the neighbours.

    One program runs one sequence in one direction; direction 1 goes from the last frame back.
    """
    n, direction, count = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.num_programs(0)
    length = tl.load(lengths + n)
    lists = (direction * (count // batch) + n // batch) * S * K
    alpha = alphas + (direction * count + n) * frames * S
    for step in range(1, length):
        t = tl.where(direction == 0, step, length - 1 - step)
        before = t - 1 + 2 * direction
        for first in range(0, S, BLOCK_S):
            states = first + tl.arange(0, BLOCK_S)
            own = tl.load(evidence + (n * frames + t) * S + states, mask=states < S)
            top = tl.full((BLOCK_S,), NOTHING, tl.float64)
            summed = tl.zeros((BLOCK_S,), weights.dtype.element_ty)
            for start in range(0, K, BLOCK_K):
                slots = start + tl.arange(0, BLOCK_K)[None, :]
                arcs, inside = (
                    lists + states[:, None] * K + slots,
                    (states[:, None] < S) & (slots < K),
                )
                others = tl.load(neighbours + arcs, mask=inside, other=0)
                options = tl.load(alpha + before * S + others)
                options += tl.load(weights + arcs, mask=inside, other=NOTHING).to(tl.float64)
                higher = tl.maximum(top, tl.max(options, 1))
                if not BEST:
                    level = tl.where(higher > NOTHING, higher, 0.0)
                    summed *= _exp(top - level, weights)
                    summed += tl.sum(_exp(options - level[:, None], weights), 1)
                top = higher
            if not BEST:
                top += tl.log(tl.maximum(summed, 1.0)).to(tl.float64)
            tl.store(alpha + t * S + states, top + own, mask=states < S)
        tl.debug_barrier()  # the next step reads what other threads wrote


@triton.jit(do_not_specialize=["batch", "frames", "share"])
def count_arcs(
    alpha,  # (M, B, T, S)
    beta,  # the backward sweep, less each frame's log normaliser
    sequence_weights,  # (M, B)
    neighbours,  # (M, S, K)
    weights,
    counts,  # (M, parts, S, K)
    batch,
    frames,
    share,
    S,
    K,
    BLOCK_S: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    """Σ exp(α[t − 1, i] + weight + β[t, j]) for one tile of arcs, over a share of the frames.

    Each program has its own sums, so results do not depend on the order in which programs run.
    """
    tiles_across = tl.cdiv(K, BLOCK_K)
    tiles = tl.cdiv(S, BLOCK_S) * tiles_across
    model, tile = (tl.program_id(0) // tiles).to(tl.int64), tl.program_id(0) % tiles
    part, parts = tl.program_id(1).to(tl.int64), tl.num_programs(1)
    states = tile // tiles_across * BLOCK_S + tl.arange(0, BLOCK_S)[:, None]
    slots = tile % tiles_across * BLOCK_K + tl.arange(0, BLOCK_K)[None, :]
    arcs, inside = states * K + slots, (states < S) & (slots < K)
    others = tl.load(neighbours + model * S * K + arcs, mask=inside, other=0)
    weight = tl.load(weights + model * S * K + arcs, mask=inside, other=NOTHING).to(tl.float64)
    summed = tl.zeros((BLOCK_S, BLOCK_K), tl.float64)
    steps = frames - 1
    for step in range(part * share, tl.minimum((part + 1) * share, batch.to(tl.int64) * steps)):
        n = model * batch + step // steps
        row = (n * frames + step % steps) * S
        logs = tl.load(alpha + row + others) + weight
        logs += tl.load(beta + row + S + states, mask=states < S, other=NOTHING)
        flow = _exp(tl.minimum(logs, 0.0), weights) * tl.load(sequence_weights + n)
        summed += flow.to(tl.float64)
    tl.store(counts + (model * parts + part) * S * K + arcs, summed, mask=inside)


@triton.jit
def _choose(options, uniform, BEST: tl.constexpr):
    """The index of the first best option, or of the one that `uniform` points to."""
    if BEST:
        return tl.argmax(options, 0)
    else:
        mass = tl.exp(options - tl.max(options, 0))
        cumulative = tl.cumsum(mass, 0)
        level = tl.load(uniform).to(tl.float64) * tl.max(tl.where(mass > 0, cumulative, 0.0), 0)
        return tl.argmax(((cumulative > level) & (mass > 0)).to(tl.int32), 0)


@triton.jit(do_not_specialize=["batch", "frames"])
def trace_back(
    alpha,  # (N, T, S)
    lengths,  # (N,), 0 for sequences with no legal path
    neighbours,  # (M, S, K)
    weights,
    uniform,  # (N, T); unused if BEST
    paths,  # (N, T)
    batch,
    frames,
    S,
    K,
    BEST: tl.constexpr,
    ALL_S: tl.constexpr,
    ALL_K: tl.constexpr,
):
    """Choose each sequence's last state, then each earlier one among its neighbours."""
    n = tl.program_id(0).to(tl.int64)
    length = tl.load(lengths + n)
    if length > 0:
        row = n * frames + length - 1
        states, slots = tl.arange(0, ALL_S), tl.arange(0, ALL_K)
        last = tl.load(alpha + row * S + states, mask=states < S, other=NOTHING)
        state = _choose(last, uniform + row, BEST)
        tl.store(paths + row, state)
        for _ in range(1, length):
            row -= 1
            arcs = (n // batch * S + state) * K
            others = tl.load(neighbours + arcs + slots, mask=slots < K, other=0)
            options = tl.load(weights + arcs + slots, mask=slots < K, other=NOTHING).to(tl.float64)
            options += tl.load(alpha + row * S + others)
            state = tl.load(neighbours + arcs + _choose(options, uniform + row, BEST))
            tl.store(paths + row, state)
