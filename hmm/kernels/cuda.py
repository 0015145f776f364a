"""The operators on CUDA: Triton runs the recursions, and torch does what is parallel in time."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from hmm.kernels import cuda_kernels
from hmm.kernels.chains import Chains, evidence_of, log_normalise, total_of

_TILE = 2048  # arcs that a program holds at once
_PROGRAMS = 1024  # enough to fill a large GPU


class _Sweeps(NamedTuple):
    total: Tensor  # (M, B)
    evidence: Tensor  # (M, B, T, S)
    alphas: Tensor  # (directions, M, B, T, S)
    sources: Tensor  # (M, S, K): the states that lead to each state, in order
    weights: Tensor  # (M, S, K)


def score(c: Chains) -> Tensor:
    return _sweep(c).total


def forward(c: Chains) -> tuple[Tensor, Tensor]:
    swept = _sweep(c)
    return swept.total, log_normalise(swept.alphas[0]).to(c.emission.dtype)


def smooth(c: Chains, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    swept = _sweep(c, both_ways=True)
    alpha, beta = swept.alphas
    # Both sweeps hold the frame's own evidence.
    joint = (alpha + beta - swept.evidence).masked_fill_(swept.evidence == -math.inf, -math.inf)
    normaliser = joint.logsumexp(-1, keepdim=True)
    normaliser.masked_fill_(normaliser == -math.inf, math.inf)
    weights = torch.where(swept.total > -math.inf, weights, 0)
    posteriors = joint.sub_(normaliser).exp_().to(weights.dtype).mul_(weights[..., None, None])

    (models, batch, frames, states), degree = alpha.shape, swept.sources.shape[-1]
    tile = _tile(states, degree)
    tiles = models * cdiv(states, tile["BLOCK_S"]) * cdiv(degree, tile["BLOCK_K"])
    steps = batch * (frames - 1)
    parts = max(1, min(_PROGRAMS // tiles, steps // 32))
    sums = alpha.new_empty(models, parts, states, degree)
    with torch.cuda.device_of(alpha):
        cuda_kernels.count_arcs[tiles, parts](
            *(alpha, beta.sub_(normaliser), weights, swept.sources, swept.weights, sums),
            *(batch, frames, cdiv(steps, parts), states, degree),
            **tile,
        )
    counts = torch.zeros_like(c.transition)
    counts.mT.scatter_(-1, swept.sources.long(), sums.sum(1).to(counts.dtype))
    return swept.total, posteriors, counts


def best_path(c: Chains) -> tuple[Tensor, Tensor]:
    return _path(c, None)


def draw_path(c: Chains, uniform: Tensor) -> tuple[Tensor, Tensor]:
    return _path(c, uniform)


def _path(c: Chains, uniform: Tensor | None) -> tuple[Tensor, Tensor]:
    swept = _sweep(c, best=uniform is None)
    (models, batch, frames, states), degree = c.emission.shape, swept.sources.shape[-1]
    paths = c.lengths.new_full((models, batch, frames), -1)
    with torch.cuda.device_of(paths):
        cuda_kernels.trace_back[(models * batch,)](
            *(swept.alphas, c.lengths * swept.total.isfinite(), swept.sources, swept.weights),
            *(c.emission if uniform is None else uniform, paths, batch, frames, states, degree),
            BEST=uniform is None,
            ALL_S=next_power_of_2(states),
            ALL_K=next_power_of_2(degree),
            num_warps=1 if states <= 256 else 4,
        )
    return swept.total, paths


def _sweep(c: Chains, both_ways: bool = False, best: bool = False) -> _Sweeps:
    models, batch, frames, states = c.emission.shape
    matrices = torch.stack([c.transition.mT, c.transition][: 1 + both_ways])
    allowed = matrices > -math.inf
    degree = max(1, int(allowed.sum(-1).max()))
    neighbours = allowed.byte().argsort(dim=-1, descending=True, stable=True)[..., :degree]
    weights, neighbours = (
        matrices.gather(-1, neighbours).contiguous(),
        neighbours.int().contiguous(),
    )
    evidence, offset = evidence_of(c, torch.float64)
    alphas = evidence.repeat(len(matrices), 1, 1, 1, 1)
    with torch.cuda.device_of(evidence):
        cuda_kernels.sweep[models * batch, len(matrices)](
            *(evidence, c.lengths, neighbours, weights, alphas, batch, frames, states, degree),
            BEST=best,
            num_stages=1,  # a load must not be moved ahead of the step that writes it
            **_tile(states, degree),
        )
    total = total_of(c, alphas[0], offset, torch.amax if best else torch.logsumexp)
    return _Sweeps(total, evidence, alphas, neighbours[0], weights[0])


def _tile(states: int, degree: int) -> dict[str, int]:
    across = min(next_power_of_2(degree), 128)
    down = min(next_power_of_2(states), _TILE // across)
    return {"BLOCK_S": down, "BLOCK_K": across, "num_warps": max(1, down * across // 256)}
