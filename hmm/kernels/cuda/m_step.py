"""`Maximiser.step` for diagonal Gaussians, in float64: one state of one model a program."""
# mypy: allow-untyped-defs

import math

import triton
import triton.language as tl

from hmm.kernels.cuda.semiring import NOTHING
from seqbatch.kernels.triton_jit import kernel

_UNSEEN = tl.constexpr(1e-20)
_LOG_ROOT_TWO_PI = tl.constexpr(math.log(2 * math.pi) / 2)


@kernel
def m_step(
    first_counts, first_evenly, first_logits, log_initial, first_prior: tl.float64,  # (M, S)
    step_counts, step_evenly, step_logits, log_transition, step_prior: tl.float64,  # (M, S, S)
    sums,  # (M, K, S, P), of the powers
    evenly, logits, log_weights, prior: tl.float64,  # (M, S, K)
    origin, typical, floor,  # (M, D)
    means, scales,  # (M, S, K, D)
    coefficients,  # like `sums`
    settled,  # (M,), or None
    log_prior,  # (M, S)
    S, K, D, PARTIAL: tl.constexpr, TILE: tl.constexpr,  # no less than S, K or D
):  # fmt: skip
    row = tl.program_id(0).to(tl.int64)
    model, state, P = row // S, row % S, 1 + D * (3 if PARTIAL else 2)
    if settled is not None:  # noqa: SIM102 (the first test is made when compiling)
        if tl.load(settled + model):
            return
    s, k, d = tl.arange(0, TILE), tl.arange(0, TILE), tl.arange(0, TILE)
    at = row * S + s
    total = _categorical(
        step_counts + at, step_evenly + at, step_logits + at, log_transition + at, step_prior, s < S
    )
    if state == 0:
        at = model * S + s
        total += _categorical(
            first_counts + at, first_evenly + at, first_logits + at, log_initial + at,
            first_prior, s < S,
        )  # fmt: skip
    counts, own = sums + ((model * K + k) * S + state) * P, row * K + k
    total += _categorical(counts, evenly + own, logits + own, log_weights + own, prior, k < K)

    real = d < D
    centre = tl.load(origin + model * D + d, real, 0.0)
    usual = tl.load(typical + model * D + d, real, 1.0)
    least = tl.load(floor + model * D + d, real, 1.0)
    for component in range(K):
        powers, place = ((model * K + component) * S + state) * P, (row * K + component) * D + d
        count = tl.load(sums + powers + (1 + 2 * D + d if PARTIAL else 0 * d), real, 0.0)
        first = tl.load(sums + powers + 1 + d, real, 0.0)
        second = tl.load(sums + powers + 1 + D + d, real, 0.0)
        mean = first / tl.maximum(count, _UNSEEN)
        variance = (second - first * mean + prior * usual) / (count + prior)
        variance = tl.maximum(tl.where(count + prior > _UNSEEN, variance, usual), least)
        scale = tl.sqrt(variance).to(scales.dtype.element_ty)
        mean = tl.where(count > _UNSEEN, mean + centre, tl.load(means + place, real, 0.0))
        mean = mean.to(means.dtype.element_ty)
        tl.store(means + place, mean, real)
        tl.store(scales + place, scale, real)

        # What follows is of the parameters as they were rounded.
        mean, scale = mean.to(tl.float64) - centre, scale.to(tl.float64)
        curvature = -0.5 / (scale * scale)
        constant = mean * mean * curvature - tl.log(scale) - _LOG_ROOT_TWO_PI
        if PARTIAL:
            tl.store(coefficients + powers + 1 + 2 * D + d, constant, real)
        else:
            tl.store(coefficients + powers, tl.sum(tl.where(real, constant, 0.0)))
        tl.store(coefficients + powers + 1 + d, -2 * mean * curvature, real)
        tl.store(coefficients + powers + 1 + D + d, curvature, real)
        total -= prior * tl.sum(tl.where(real, tl.log(scale) - usual * curvature, 0.0))
    tl.store(log_prior + row, total)


@triton.jit
def _categorical(counts, evenly, logits, log_probabilities, prior, real):
    """`Categorical.estimate` for one distribution. Returns its log prior."""
    share = tl.load(evenly, real, 0.0).to(tl.float64)
    mass = tl.load(counts, real, 0.0).to(tl.float64) + prior * share
    total, least = tl.sum(mass), -708.0 if logits.dtype.element_ty == tl.float64 else -87.0
    logs = tl.where(total > 0, tl.log(mass / total), tl.load(log_probabilities, real, 0.0))
    logs = tl.where(share > 0, tl.maximum(logs, least), 0.0)
    tl.store(logits, logs, real)
    tl.store(log_probabilities, tl.where(share > 0, logs, NOTHING), real)
    return prior * tl.sum(share * logs)
