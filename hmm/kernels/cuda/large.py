"""More states than registers hold: float64 logarithms in memory, which Triton sweeps in place.

Sparse models take one launch a sweep. Dense ones take one a frame, which is a matrix product.
"""

import math

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from hmm.kernels.chains import Chains, evidence_of, log_normalise, total_of
from hmm.kernels.cuda import large_kernels as kernels
from seqbatch.checks import may_wait

_WINDOWS = 32  # the backward pass holds so small a part of the frames at once
_TILE = 32  # states on a side of a program's tile
_PROGRAMS = 1024  # enough to fill a large GPU


def score(c: Chains) -> tuple[Tensor]:
    return _forward(c)[:1]


def forward(c: Chains) -> tuple[Tensor, Tensor]:
    total, alpha = _forward(c)
    alpha = alpha.sub_(alpha.amax(-1, keepdim=True)).to(total.dtype)
    return total, log_normalise(alpha)


def smooth(c: Chains, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    models, batch, frames, states = c.emission.shape
    backward, (total, alpha) = _Sweep(c.transition, backward=True), _forward(c)
    weights = torch.where(total > -math.inf, weights, 0)
    tiles = models * cdiv(states, _TILE) ** 2
    parts = max(1, min(_PROGRAMS // tiles, batch * frames // (8 * states)))
    posteriors, counts = torch.empty_like(c.emission), total.new_zeros(parts, *c.transition.shape)

    span, carried = cdiv(frames, _WINDOWS), None
    for start in reversed(range(0, max(1, frames - 1), span)):
        window = slice(start, start + span + 1)  # its last frame is the later window's first
        evidence, _ = evidence_of(c, torch.float64, window.start, window.stop)
        beta = evidence.clone()
        if carried is not None:
            beta[:, :, -1] = carried
        backward(beta, (c.lengths - start).clamp(0, beta.shape[2]))
        carried = beta[:, :, 0].clone()
        # Both sweeps hold the frame's own evidence.
        joint = evidence.nan_to_num_(neginf=0).neg_().add_(beta).add_(alpha[:, :, window])
        normaliser = joint.logsumexp(-1, keepdim=True).nan_to_num_(neginf=math.inf)
        posteriors[:, :, window] = joint.sub_(normaliser).exp_().mul_(weights[..., None, None])
        with torch.cuda.device_of(alpha):
            kernels.count_transitions[tiles, parts](
                *(alpha, beta.sub_(normaliser), weights, c.transition, counts),
                *(batch, frames, start, beta.shape[2] - 1, states, _TILE),
                PRODUCTS=total.dtype == torch.float32,
                num_stages=1,
            )
        del evidence, joint, beta
    return total, posteriors, counts.sum(0) if parts > 1 else counts[0]


def best_path(c: Chains) -> tuple[Tensor, Tensor]:
    return draw_path(c, None)


def draw_path(c: Chains, uniform: Tensor | None) -> tuple[Tensor, Tensor]:
    total, alpha = _forward(c, best=uniform is None)
    models, batch, frames, states = alpha.shape
    paths = c.lengths.new_full((models, batch, frames), -1)
    with torch.cuda.device_of(paths):
        kernels.trace_paths[(models * batch,)](
            *(alpha, c.lengths * total.isfinite(), c.transition, uniform, paths),
            *(batch, frames, states, next_power_of_2(states)),
            num_stages=1,
        )
    return total, paths


def _forward(c: Chains, best: bool = False) -> tuple[Tensor, Tensor]:
    sweep, (alpha, offset) = _Sweep(c.transition, best=best), evidence_of(c, torch.float64)
    sweep(alpha, c.lengths)
    return total_of(c, alpha, offset, torch.amax if best else torch.logsumexp), alpha


class _Sweep:
    """Adds to each frame the log-sum, or the best, of the frame before and a transition."""

    def __init__(self, transition: Tensor, backward: bool = False, best: bool = False) -> None:
        self.matrix = transition if backward else transition.mT  # a row for each target
        self.options = {"BACKWARD": backward, "BEST": best, "num_stages": 1}
        self.products = transition.dtype == torch.float32 and not best
        allowed, states = self.matrix > -math.inf, transition.shape[-1]
        degree = max(1, int(allowed.sum(-1).max())) if may_wait(transition) else states
        self.lists = None
        if 8 * degree <= states:
            sources = self.matrix.topk(degree).indices
            self.lists = sources.int().contiguous(), self.matrix.gather(-1, sources).contiguous()
        self.peaks = self.matrix.amax(-1).nan_to_num(neginf=0).contiguous()

    def __call__(self, values: Tensor, lengths: Tensor) -> None:
        models, batch, frames, states = values.shape
        with torch.cuda.device_of(values):
            if self.lists is not None:
                degree = self.lists[0].shape[-1]
                across = min(next_power_of_2(degree), 128)
                down = min(next_power_of_2(states), 2048 // across)
                kernels.sweep_sparse[(models * batch,)](
                    *(values, lengths, *self.lists, batch, frames, states, degree, down, across),
                    **self.options,
                    num_warps=max(1, down * across // 256),
                )
                return
            rows = 16 if self.products else min(16, next_power_of_2(batch))
            launch = kernels.step_dense[models * cdiv(batch, rows), cdiv(states, _TILE)]
            fixed = values, lengths, self.matrix, self.peaks, *self.matrix.stride()[1:], batch
            for step in range(1, frames):
                launch(*fixed, frames, step, states, rows, _TILE, self.products, **self.options)
