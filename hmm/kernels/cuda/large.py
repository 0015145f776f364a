"""More states than registers hold: float64 logarithms in memory, which Triton sweeps in place.

Sparse models take one launch a sweep. Dense ones take one a frame, which is a matrix product.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from hmm.kernels.chains import Chains, evidence_of, log_normalise, total_of
from hmm.kernels.cuda import large_kernels as kernels
from seqbatch.checks import may_wait

_WINDOWS = 32  # the backward pass holds so small a part of the frames at once
_TILE = 32  # states on a side of a program's tile
_PROGRAMS = 1024  # enough to fill a large GPU
_SLOTS = 2048  # arcs in a tile of a sparse model
FEW_ARCS, MANY_ARCS = 4, 32  # of them into one state


class Tiles(NamedTuple):
    """What the sizes decide of the compiled kernels. The arcs decide between the sweeps."""

    rows: int  # sequences in a tile of a dense model
    states: int  # rounded up to a power of two, if a path is traced


def tiles_of(name: str, emission: Tensor) -> Tiles:
    _, batch, _, states = emission.shape
    products = emission.dtype == torch.float32 and name != "best_path"  # `tl.dot` needs 16 rows
    rows = 16 if products or batch > 4 else 4 if batch > 1 else 1
    return Tiles(rows, next_power_of_2(states) if name.endswith("path") else 0)


def score(c: Chains, tiles: Tiles) -> tuple[Tensor]:
    return _forward(c, tiles)[:1]


def forward(c: Chains, tiles: Tiles) -> tuple[Tensor, Tensor]:
    total, alpha = _forward(c, tiles)
    alpha = alpha.sub_(alpha.amax(-1, keepdim=True)).to(total.dtype)
    return total, log_normalise(alpha)


def smooth(c: Chains, weights: Tensor, tiles: Tiles) -> tuple[Tensor, Tensor, Tensor]:
    models, batch, frames, states = c.emission.shape
    backward, (total, alpha) = _Sweep(c.transition, tiles, backward=True), _forward(c, tiles)
    weights = torch.where(total > -math.inf, weights, 0)
    blocks = models * cdiv(states, _TILE) ** 2
    parts = max(1, min(_PROGRAMS // blocks, batch * frames // (8 * states)))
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
            kernels.count_transitions[blocks, parts](
                *(alpha, beta.sub_(normaliser), weights, c.transition, counts),
                *(batch, frames, start, beta.shape[2] - 1, states, _TILE),
                PRODUCTS=total.dtype == torch.float32,
                num_stages=1,
            )
        del evidence, joint, beta
    return total, posteriors, counts.sum(0) if parts > 1 else counts[0]


def best_path(c: Chains, tiles: Tiles) -> tuple[Tensor, Tensor]:
    return draw_path(c, None, tiles)


def draw_path(c: Chains, uniform: Tensor | None, tiles: Tiles) -> tuple[Tensor, Tensor]:
    total, alpha = _forward(c, tiles, best=uniform is None)
    models, batch, frames, states = alpha.shape
    paths = c.lengths.new_full((models, batch, frames), -1)
    with torch.cuda.device_of(paths):
        kernels.trace_paths[(models * batch,)](
            *(alpha, c.lengths * total.isfinite(), c.transition, uniform, paths),
            *(batch, frames, states, tiles.states),
            num_stages=1,
        )
    return total, paths


def _forward(c: Chains, tiles: Tiles, best: bool = False) -> tuple[Tensor, Tensor]:
    sweep, (alpha, offset) = _Sweep(c.transition, tiles, best=best), evidence_of(c, torch.float64)
    sweep(alpha, c.lengths)
    return total_of(c, alpha, offset, torch.amax if best else torch.logsumexp), alpha


class _Sweep:
    """Adds to each frame the log-sum, or the best, of the frame before and a transition."""

    def __init__(
        self, transition: Tensor, tiles: Tiles, backward: bool = False, best: bool = False
    ) -> None:
        self.transition, self.rows = transition, tiles.rows
        matrix = transition if backward else transition.mT  # a row for each target
        self.options = {"BACKWARD": backward, "BEST": best, "num_stages": 1}
        self.products = transition.dtype == torch.float32 and not best
        allowed, states = matrix > -math.inf, transition.shape[-1]
        degree = max(1, int(allowed.sum(-1).max())) if may_wait(transition) else states
        self.lists = None
        if 8 * degree <= states:
            sources = matrix.topk(degree).indices
            self.lists = sources.int().contiguous(), matrix.gather(-1, sources).contiguous()
        self.peaks = matrix.amax(-1).nan_to_num(neginf=0).contiguous()

    def __call__(self, values: Tensor, lengths: Tensor) -> None:
        models, batch, frames, states = values.shape
        with torch.cuda.device_of(values):
            if self.lists is not None:
                degree = self.lists[0].shape[-1]
                across = FEW_ARCS if degree <= 2 * FEW_ARCS else MANY_ARCS
                down = _SLOTS // across
                kernels.sweep_sparse[(models * batch,)](
                    *(values, lengths, *self.lists, batch, frames, states, degree, down, across),
                    **self.options,
                    num_warps=8,
                )
                return
            rows = self.rows
            launch = kernels.step_dense[models * cdiv(batch, rows), cdiv(states, _TILE)]
            fixed = values, lengths, self.transition, self.peaks, batch
            for step in range(1, frames):
                launch(*fixed, frames, step, states, rows, _TILE, self.products, **self.options)
