"""Eq. 18 by Monte Carlo EM.

Given weighted hidden paths, the drift is a ridge regression on (1, sigmoid(X)). Its objective is
quadratic, so one Newton step along eq. 15 reaches the maximum.
"""

from collections.abc import Iterable
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from diffnet.initial import LearnedStart
from diffnet.missing import completed, marked
from diffnet.network import DiffusionNetwork, Lengths, Observations, Times
from diffnet.noise import Draw, Resampling
from diffnet.particle_filter import Missing
from diffnet.process import Sample
from diffnet.statistics import (
    Batch,
    FrameStatistics,
    Moments,
    PathStatistics,
    added,
    frame_statistics,
    path_statistics,
)
from seqbatch.ranks import Group, copy_first, summed


def fit_em(
    net: DiffusionNetwork,
    x: Observations,
    lengths: Lengths = None,
    times: Times = None,
    paths: int = 20,
    *,
    missing: Missing = None,
    prior: float = 1.0,
    rounds: int = 10,
    resample: bool = False,
    generator: torch.Generator | None = None,
) -> Float[Tensor, "rounds ..."]:
    """Fit each network to its sequences, and return its eq. 18 at the start of each round.

    `prior` is α. The dispersion and the initial distribution are fitted too, if they are learned.
    `resample` draws the paths by the guided particle filter, which long sequences need.
    `missing` broadcasts to `x`. Each round draws those values anew, and scores what it drew.
    """
    _check_network(net)
    if rounds < 1:
        raise ValueError(f"rounds must be at least 1, not {rounds}")
    batch = marked(net, Batch(x, lengths, times), missing)
    if missing is None:
        return em_rounds(net, [batch], rounds, paths, prior, generator, resample)
    drawn = (completed(net, batch, paths, generator) for _ in range(rounds))
    return torch.stack([em_round(net, [one], paths, prior, generator, resample) for one in drawn])


def em_round(
    net: DiffusionNetwork,
    batches: Iterable[Batch],
    paths: int = 20,
    prior: float = 1.0,
    generator: torch.Generator | None = None,
    resample: bool = False,
    group: Group = None,
) -> Float[Tensor, "..."]:
    """One round over batches that need not fit in memory together. Returns eq. 18 before it.

    With a `torch.distributed` `group`, each rank gives its own batches, and all end with the
    first rank's networks fitted to them all.
    """
    return em_rounds(net, batches, 1, paths, prior, generator, resample, group)[0]


@torch.no_grad()
def em_rounds(
    net: DiffusionNetwork,
    batches: Iterable[Batch],
    rounds: int,
    paths: int = 20,
    prior: float = 1.0,
    generator: torch.Generator | None = None,
    resample: bool = False,
    group: Group = None,
) -> Float[Tensor, "rounds ..."]:
    """`em_round` so many times, over batches that are the same in each pass."""
    _check_network(net)
    if prior < 0:
        raise ValueError(f"prior must not be negative, not {prior}")
    copy_first(net, group)
    draw, history = Draw(paths, generator, None, Resampling() if resample else None), []
    frames: Any = None
    for number in range(rounds):
        total = None
        with net.full_precision():
            for batch in map(_as_batch, batches):
                if number == 0:
                    frames = added(frames, frame_statistics(net, batch))
                total = added(total, path_statistics(net, batch, draw))
        if total is None:
            raise ValueError("there are no batches to fit")
        frames, total = summed(frames, group) if number == 0 else frames, summed(total, group)
        history.append(total.log_prob.to(net.bias).view(net.batch_shape) + net.log_prior(prior))
        _maximise(net, frames, total, prior)
    return torch.stack(history) if history else net.bias.new_empty(0, *net.batch_shape)


def _check_network(net: object) -> None:
    if not isinstance(net, DiffusionNetwork):
        raise ValueError(
            f"EM fits a DiffusionNetwork, not a {type(net).__name__}: a NetworkBank has its own "
            "fit, and any other drift is fitted by an optimiser on ParticleFilter(net).log_prob"
        )


def _as_batch(batch: object) -> Batch:
    """A `DataLoader` gives lists."""
    if not isinstance(batch, list | tuple) or isinstance(batch, Sample):
        raise ValueError(
            f"each batch must be a Batch(x, lengths, times), not {type(batch).__name__}"
        )
    return Batch(*batch)


def _maximise(
    net: DiffusionNetwork, data: FrameStatistics, total: PathStatistics, prior: float
) -> None:
    hidden, nodes = net.hidden, net.hidden + net.observed
    drift = (
        torch.cat([net.bias[..., None], net.connections()], -1).double().view(-1, nodes, nodes + 1)
    )
    sigma = net.dispersion.double().view(-1, net.observed, 1)

    # The statistics of the observed rows are in units of σ.
    used = nodes + 1 if net.lateral else hidden + 1
    gram, gradient = total.gram[:, :used, :used], total.gradient[:, hidden:, :used]
    rows = drift[:, hidden:, :used]
    change = _ridge_step(gradient - prior * sigma * rows, gram, prior * sigma.square())
    rows += sigma * change
    if net.learns_dispersion:
        squares = total.squares - (change * (2 * gradient - change @ gram)).sum(-1)
        _fit_dispersion(net, squares.clamp(min=0) * sigma.squeeze(-1).square(), data.increments)

    if hidden and net.learns_hidden_drift:
        # Along the principal axes of their noise, the hidden nodes have a σ each too.
        matrix = net.hidden_dispersion.double()
        variances, axes = torch.linalg.eigh(matrix @ matrix.mT)
        slope = variances[:, None] * (axes.mT @ (total.gradient - prior * drift)[:, :hidden])
        drift[:, :hidden] += axes @ _ridge_step(
            slope, total.hidden_gram, prior * variances[:, None]
        )

    net.bias.copy_(drift[..., 0].view_as(net.bias))
    net.weight.copy_(drift[..., 1:].reshape_as(net.weight))
    if isinstance(net.observed_start, LearnedStart):
        _fit_start(net.observed_start, data.first_frames, data.frames.pooled().variance())
    if isinstance(net.hidden_start, LearnedStart):
        _fit_start(net.hidden_start, total.first_hidden, drift.new_ones(()))
        if net.hidden_start.coupling is not None:
            _fit_coupling(
                net.hidden_start, net.hidden_start.coupling, data.first_frames, total, prior
            )


def _ridge_step(slope: Tensor, gram: Tensor, ridge: Tensor) -> Tensor:
    """Each row of `slope` times the inverse of (gram + that row's ridge · I)."""
    values, vectors = torch.linalg.eigh(gram)
    # A float32 Gram matrix says nothing about directions this weak: step along them gently.
    values = values.maximum(1e-6 * values[:, -1:]).clamp(min=1e-30)
    return (slope @ vectors / (values[:, None] + ridge)) @ vectors.mT


def _fit_dispersion(net: DiffusionNetwork, squares: Tensor, increments: Moments) -> None:
    count, typical = increments.weight, increments.pooled().variance()
    if net.log_dispersion.ndim == 1:
        squares, count = squares.sum(0), count.sum(0)
    _fit_scale(net.log_dispersion, squares, count, typical)


def _fit_start(start: LearnedStart, states: Moments, typical: Tensor) -> None:
    mean = states.mean().where(states.weight > 0, start.mean.view_as(states.total))
    start.mean.copy_(mean.view_as(start.mean))
    _fit_scale(start.log_scale, states.variance() * states.weight, states.weight, typical)


def _fit_coupling(
    start: LearnedStart, coupling: Tensor, frames: Moments, total: PathStatistics, prior: float
) -> None:
    """Regress the first hidden state on the first frame, and keep the variance that is left."""
    states = total.first_hidden
    means = torch.cat([frames.mean(), states.mean()], -1)
    centred = total.first_products - frames.total[:, :, None] * means[:, None]
    gram, cross = centred.split([frames.total.shape[1], start.sources], -1)
    fitted = _ridge_step(cross.mT, gram, gram.new_tensor(prior))
    coupling.copy_(fitted.view_as(coupling))
    start.mean.sub_((fitted * frames.mean()[:, None]).sum(-1).view_as(start.mean))
    left = states.variance() * states.weight - (fitted * (2 * cross.mT - fitted @ gram)).sum(-1)
    _fit_scale(start.log_scale, left.clamp(min=0), states.weight, left.new_ones(()))


def _fit_scale(log_scale: Tensor, squares: Tensor, count: Tensor, typical: Tensor) -> None:
    """One extra sample of `typical` variance keeps a scale from collapsing, in any units.

    A feature that never varies says nothing about its scale, which stays as it is.
    """
    fitted = ((squares + typical) / (count + 1)).log().view_as(log_scale) / 2
    log_scale.copy_(fitted.where(typical > 0, log_scale))
