"""The passes over time, for a block of B rows whose transitions stay in registers.

A row is a sequence, or a chunk of one. `left` is the frames from its start to the sequence's end,
`room` its own frames with their padding, and pointers are to its first frame, `(B, SP)`.
Logarithms are brought back to zero at each frame. If the model is `dense`, no arc is below SAFE
times the `peak` one. No sum is then, either, so a step may multiply probabilities.

A step's tile is `(SP, B, SP)`, summed over its first axis, which lies within a thread: a sum over
the last would take five shuffles. So the backward pass takes the transitions transposed.
"""
# mypy: allow-untyped-defs

import triton
import triton.language as tl

from hmm.kernels.cuda.semiring import NOTHING, choose, combine, is_bad, level

SAFE = tl.constexpr(1e-20)  # a sum of products above this has lost nothing to underflow


@triton.jit
def forward_pass(
    alpha, matrix, dense, peak, ending, emission, alphas, left, steps, S, BEST: tl.constexpr
):
    """Returns α where each row stops, the total taken off it, and whether it met a bad value.

    α comes in as the prediction of the first frame. It leaves as that of the next chunk's, or as
    the sequence's last α. Each frame's is stored in `alphas`, if given.
    """
    real, left = tl.arange(0, alpha.shape[1]) < S, left[:, None]
    held = _hold(matrix, real, dense, peak)
    taken, bad = tl.zeros((alpha.shape[0],), tl.float64), tl.zeros(alpha.shape, tl.int32)
    evidence = tl.load(emission, real[None, :] & (left > 0), 0.0)
    for t in range(steps):
        goes_on = real[None, :] & (t + 1 < left)
        own, evidence = evidence, tl.load(emission + (t + 1) * S, goes_on, 0.0)
        bad |= is_bad(own)
        alpha = alpha + own + tl.where(t + 1 == left, ending, 0.0)
        top = level(alpha, 1)
        alpha -= top[:, None]
        taken += top
        if alphas is not None:
            tl.store(alphas + t * S, alpha, real[None, :] & (t < left))
        if dense:
            summed = tl.sum(_across(tl.exp(alpha.to(held.dtype))) * held, 0)
            predicted = tl.log(summed).to(alpha.dtype) + peak
        else:
            predicted = combine(_across(alpha) + held, 0, held.dtype, BEST)
        alpha = tl.where(goes_on, predicted, alpha)
    return alpha, taken, tl.max(bad, 1)


@triton.jit
def backward_pass(
    ahead, matrix, dense, peak, ending, emission, alphas, posteriors, weight, left, steps, room, S
):
    """Stores the weighted posteriors, and returns the expected transitions.

    `ahead` is β + emission at the next chunk's first frame. Also returns the posteriors of the
    row's first frame and of the sequence's last.
    """
    real, left = tl.arange(0, ahead.shape[1]) < S, left[:, None]
    held = _hold(matrix, real, dense, peak)
    mass, last = tl.zeros(ahead.shape, held.dtype), tl.zeros(ahead.shape, held.dtype)
    flows = tl.zeros((ahead.shape[1], ahead.shape[0], ahead.shape[1]), ahead.dtype)
    inside = real[None, :] & (steps - 1 < left) & (left > 0)
    next_alpha = tl.load(alphas + (steps - 1) * S, inside, NOTHING)
    next_own = tl.load(emission + (steps - 1) * S, inside, NOTHING)
    for step in range(steps):
        t = steps - 1 - step
        goes_on, inside = t + 1 < left, real[None, :] & (t - 1 < left) & (t > 0)
        alpha, next_alpha = next_alpha, tl.load(alphas + (t - 1) * S, inside, NOTHING)
        own, next_own = next_own, tl.load(emission + (t - 1) * S, inside, NOTHING)
        ahead -= level(ahead, 1)[:, None]
        if dense:
            scaled = _across(tl.exp(ahead.to(held.dtype)))
            summed = tl.sum(scaled * held, 0)
            beta = tl.where(goes_on, tl.log(summed), 0.0).to(ahead.dtype)
            mass = _posterior(alpha + beta, weight, held.dtype)
            flows += scaled * (mass / tl.maximum(summed, SAFE))[None]
        else:
            options = _across(ahead) + held
            best = level(options, 0)
            shares = tl.exp((options - best[None]).to(held.dtype))
            summed = tl.sum(shares, 0)
            beta = tl.where(goes_on, best + tl.log(summed), 0.0)
            mass = _posterior(alpha + beta, weight, held.dtype)
            flows += shares * (mass / tl.maximum(summed, 1.0))[None]
        tl.debug_barrier()  # this frame's α may be in the same place, and all must have read it
        tl.store(posteriors + t * S, mass, real[None, :] & (t < room)[:, None])
        last = tl.where(t + 1 == left, mass, last)
        ahead = beta + own + tl.where(t + 1 == left, ending, 0.0)
    # In float64, 128 states' counts would take more shared memory to store than some GPUs have.
    return tl.sum(flows.to(held.dtype) * tl.where(dense, held, 1.0), 1), mass, last


@triton.jit
def trace_back(state, transition, alphas, uniform, paths, left, steps, room, S):
    """Chooses each state given the one after it, which at first is `state`; −1 past `left`.

    The forward pass kept no pointers: an argmax here is S numbers a frame, not S².
    """
    s = tl.arange(0, alphas.shape[1])[None, :]
    for step in range(steps):
        t = steps - 1 - step
        column = transition + s * S + tl.minimum(state, S - 1)[:, None]
        options = tl.load(alphas + t * S, (s < S) & (t < left)[:, None], NOTHING)
        options += tl.load(column, (s < S) & (t + 1 < left)[:, None], 0.0)
        state = choose(options, None if uniform is None else uniform + t, t < left)
        tl.store(paths + t, tl.where(t < left, state, -1), t < room)


@triton.jit
def _hold(matrix, real, dense, peak):
    logs = tl.load(matrix, real[:, None] & real[None, :], NOTHING)[:, None, :]
    return tl.where(dense, tl.exp(logs - peak), logs)


@triton.jit
def _across(rows):
    return tl.trans(rows)[:, :, None]


@triton.jit
def _posterior(joint, weight, dtype: tl.constexpr):
    """`weight` · softmax, and 0 where there is no path, whatever the weight."""
    mass = tl.exp((joint - level(joint, 1)[:, None]).to(dtype))
    return tl.where(mass > 0, mass * (weight / tl.maximum(tl.sum(mass, 1), 1.0)[:, None]), 0.0)
