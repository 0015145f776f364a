"""The two Triton kernels for models of up to 128 states. N = M · B sequences have C chunks each.

A sequence whose length is out of range is treated as empty, and scores NaN. So does one that has
a NaN or +∞ in its emissions or its model.
"""
# mypy: allow-untyped-defs

import triton
import triton.language as tl

from hmm.kernels.cuda.passes import SAFE, backward_pass, forward_pass, trace_back
from hmm.kernels.cuda.semiring import NOTHING, best_index, combine, is_bad, level

# No value of these may compile a variant of its own. The other pointers are always aligned.
_SIZES = ["shared", "batch", "frames", "span", "chunks", "states"]


@triton.jit(
    do_not_specialize=[*_SIZES, "parts", "weights", "model_stride", "batch_stride", "uniform"]
)
def sweep(
    initial,
    transition,
    final,
    emission,
    lengths,
    shared,  # bit k says that all the models share the k-th of those five
    batch,
    frames,
    parts,  # programs for each model
    states,  # S, or None if it is SP, which then lets the compiler drop the masks
    SP: tl.constexpr,  # S, rounded up to a power of two
    B: tl.constexpr,  # rows at a time
    CARRY: tl.constexpr,  # the precision of α and β
    BEST: tl.constexpr,
    span=None,  # frames in a chunk, if the sequences are cut
    chunks=None,
    messages=None,  # (N, C, 2, S), from `scan`
    transfers=None,  # (N, C, S, S), for `scan`: a row then starts from one state
    scores=None,  # (N,)
    alphas=None,  # (N, T, S); it may be `posteriors`
    posteriors=None,
    counts=None,  # (parts, M, S, S); with `weights`, (parts, the layout of `split_counts`)
    weights=None,  # (M, B)
    model_stride=None,  # of `weights`
    batch_stride=None,
    uniform=None,  # (N, T)
    paths=None,  # (N, T)
):
    """The forward pass, and whichever later pass has a result to fill in."""
    S = tl.cast(SP if states is None else states, tl.int64)
    model, s = (tl.program_id(0) // parts).to(tl.int64), tl.arange(0, SP)
    real, arcs = (s < S)[None, :], (s < S)[:, None] & (s < S)[None, :]
    transition += _own(model, shared, 1) * S * S
    onward, back = s[:, None] * S + s[None, :], s[:, None] + s[None, :] * S
    matrix = tl.load(transition + onward, arcs, NOTHING)
    opening = tl.load(initial + _own(model, shared, 0) * S + s[None, :], real, NOTHING)
    ending = tl.zeros_like(opening)
    if final is not None:
        ending = tl.load(final + _own(model, shared, 2) * S + s[None, :], real, 0.0)
    bad_model = tl.max(is_bad(matrix)) | tl.max(is_bad(opening) | is_bad(ending))
    peak = level(matrix, None)
    dense = False if BEST else tl.exp(tl.min(tl.where(arcs, matrix, peak)) - peak) > SAFE

    part, each = tl.program_id(0) % parts, tl.num_programs(0) // parts * S
    if counts is not None:
        counts += part * each * S if weights is None else part * each * (S + 2) + each
    if span is None:
        span, chunks = frames, 1
    starts = 1 if transfers is None else S.to(tl.int32)
    rows = batch * chunks * starts
    for block in range(part * B, rows, parts * B):
        row = block + tl.arange(0, B)
        b, chunk, used = (row // starts // chunks).to(tl.int64), row // starts % chunks, row < rows
        length, bad = _length(lengths, _own(model, shared, 4) * batch + b, used, frames)
        n, left = model * batch + b, length - chunk * span
        steps, frame = tl.maximum(tl.minimum(tl.max(left), span), 0), n * frames + chunk * span
        source = (_own(model, shared, 3) * batch + b) * frames + chunk * span
        given, at = emission + source[:, None] * S + s[None, :], frame[:, None] * S + s[None, :]

        alpha, ahead = opening + tl.zeros((B, SP), CARRY), tl.full((B, SP), NOTHING, CARRY)
        if transfers is not None:
            alpha = tl.where((row % starts)[:, None] == s[None, :], 0.0, ahead)
        if messages is not None:
            message = messages + (n * chunks + chunk)[:, None] * 2 * S + s[None, :]
            own = message + S if BEST else message
            alpha = tl.load(own, real & (left > 0)[:, None], NOTHING)
            ahead = tl.load(message + 3 * S, real & (left > span)[:, None], NOTHING)
        alpha, taken, bad_frames = forward_pass(
            alpha, transition + onward, dense, peak, ending, given,
            None if alphas is None else alphas + at, left, steps, S, BEST,
        )  # fmt: skip
        bad = (bad | bad_frames | bad_model) > 0
        score = tl.where(left > 0, taken + combine(alpha, 1, matrix.dtype, BEST), 0.0)
        score = tl.where(bad, float("nan"), score)
        if scores is not None:
            tl.store(scores + n, score, used)
        if transfers is not None:
            transfer = tl.where(bad[:, None], float("nan"), taken[:, None] + alpha)
            place = transfers + (model * rows + row)[:, None] * S + s[None, :]
            tl.store(place, transfer, real & used[:, None])

        tl.debug_barrier()  # the later passes read what other threads stored
        room = tl.where(used, tl.minimum(frames - chunk * span, span), 0)
        if posteriors is not None:
            weight = 1.0
            if weights is not None:
                weight = tl.load(weights + model * model_stride + b * batch_stride, used)[:, None]
            flows, first, last = backward_pass(
                ahead, transition + back, dense, peak, ending, given, alphas + at, posteriors + at,
                weight, left, steps, room, S,
            )  # fmt: skip
            again = block >= parts * B
            _add(counts + model * S * S + back, flows, arcs, again)
            if weights is not None:
                first = tl.where(chunk[:, None] == 0, first, 0.0)
                _add(counts - each + model * S + s, tl.sum(first, 0), s < S, again)
                _add(counts + (each + model) * S + s, tl.sum(last, 0), s < S, again)
            for t in range(steps, span):
                tl.store(posteriors + at + t * S, 0.0, real & (t < room)[:, None])
        if paths is not None:
            trace_back(
                best_index(ahead, 1), transition, alphas + at,
                None if uniform is None else uniform + frame, paths + frame,
                tl.where(score > NOTHING, left, 0), steps, room, S,
            )  # fmt: skip
            for t in range(steps, span):
                tl.store(paths + frame + t, -1, t < room)


@triton.jit(do_not_specialize=_SIZES)
def scan(
    initial,
    lengths,
    transfers,  # [i, j] leads from state i at a chunk's first frame to j at the next one's
    messages,
    scores,
    shared,
    batch,
    frames,
    span,
    chunks,
    states,
    SP: tl.constexpr,
    BEST: tl.constexpr,
):
    """The forward and backward messages at the first frame of each chunk, one direction a program.

    With BEST, one program does both, and a backward message allows only the best path's state.
    """
    S = tl.cast(SP if states is None else states, tl.int64)
    n, s = tl.program_id(0).to(tl.int64), tl.arange(0, SP)
    length, bad = _length(lengths, _own(n // batch, shared, 4) * batch + n % batch, True, frames)
    count, arcs = tl.cdiv(length, span), (s < S)[:, None] & (s < S)[None, :]
    transfers += n * chunks * S * S + s[:, None] * S + s[None, :]
    messages += n * chunks * 2 * S + s
    chosen = 0.0  # the message of the best path's state, or −∞ if there is no path
    if tl.program_id(1) == 0:
        alpha = tl.load(initial + _own(n // batch, shared, 0) * S + s, s < S, NOTHING)
        alpha, wrong = alpha.to(tl.float64), tl.zeros((SP, SP), tl.int32)
        upcoming = tl.load(transfers, arcs, NOTHING)
        for c in range(count):
            transfer = upcoming
            upcoming = tl.load(transfers + (c + 1) * S * S, arcs & (c + 1 < count), NOTHING)
            tl.store(messages + 2 * c * S, alpha, s < S)
            wrong |= is_bad(transfer)
            alpha = combine(alpha[:, None] + transfer, 0, initial.dtype.element_ty, BEST)
        score = tl.where(count > 0, combine(alpha, 0, initial.dtype.element_ty, BEST), 0.0)
        score = tl.where((bad | tl.max(wrong)) > 0, float("nan"), score)
        tl.store(scores + n, score)
        chosen = tl.where(score > NOTHING, 0.0, NOTHING)
    tl.debug_barrier()
    if BEST or tl.program_id(1) == 1:
        beta = tl.zeros((SP,), tl.float64)
        upcoming = tl.load(transfers + (count - 1) * S * S, arcs & (count > 0), NOTHING)
        for step in range(count):
            c, transfer = count - 1 - step, upcoming
            upcoming = tl.load(transfers + (c - 1) * S * S, arcs & (c > 0), NOTHING)
            beta = combine(transfer + beta[None, :], 1, initial.dtype.element_ty, BEST)
            if BEST:
                state = best_index(tl.load(messages + 2 * c * S, s < S, NOTHING) + beta, 0)
                beta = tl.where(s == state, chosen, NOTHING).to(tl.float64)
            tl.store(messages + (2 * c + 1) * S, beta, s < S)


@triton.jit
def _own(model, shared, bit: tl.constexpr):
    return tl.where((shared >> bit) & 1 == 1, 0, model)


@triton.jit
def _length(lengths, index, used, frames):
    """A length that is safe to use, and 1 where the given one is not."""
    length = frames if lengths is None else tl.load(lengths + index, used, 0).to(tl.int64)
    fits = (length >= 0) & (length <= frames)
    return tl.where(used & fits, length, 0).to(tl.int32), tl.where(fits, 0, 1)


@triton.jit
def _add(pointers, values, mask, again):
    """Stores `values`, added to what is there if the program has been here before."""
    if again:
        values += tl.load(pointers, mask)
    tl.store(pointers, values, mask)
