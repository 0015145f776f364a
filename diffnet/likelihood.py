"""The likelihood of observed sequences, eq. 8, and its gradient, eq. 15."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from diffnet.dynamics import Dynamics
from diffnet.gradient import weighted_gradient
from diffnet.initial import LearnedStart
from diffnet.kernels import Rollout, rollout
from diffnet.noise import Draw
from diffnet.particles.fused import filtered_rollout
from diffnet.paths import Paths, Regression, couple, draw_paths, regression_of
from diffnet.steps import Sequences, Step, integrate, scaled_moves
from seqbatch.precision import without_autocast


def log_density(net: Dynamics, data: Sequences, draw: Draw) -> Tensor:
    """Eq. 8 with w as the Gaussian density of the steps, and of a learned first frame."""
    step = integrate(data.intervals, net.leak)
    paths = draw_paths(net, data, step, draw)
    regression = regression_of(net, data, step, net.dispersion)
    value = _log_mean_weight(net, data, regression, paths, ratio=False)
    return value + log_normaliser(net, data, step)


def log_normaliser(net: Dynamics, data: Sequences, step: Step) -> Tensor:
    """The terms of the density that hold no ε."""
    log_sigma = net.log_dispersion.sum(-1)[..., None, None, None]
    value = -data.total(log_sigma + net.observed * (step.spread * math.sqrt(math.tau)).log())
    if isinstance(net.observed_start, LearnedStart):
        first = net.observed_start.log_prob(data.x[..., :1, :]).sum((-2, -1))
        value = value + (first if data.lengths is None else first.where(data.lengths > 0, 0))
    return value


def log_girsanov_ratio(net: Dynamics, data: Sequences, draw: Draw) -> Tensor:
    """Eq. 8 with w as eq. 9: the density of the steps over that of a network with no drift."""
    step, sigma = integrate(data.intervals, net.leak), net.dispersion
    if sigma.requires_grad:
        sigma = _RefuseGradient.apply(sigma)
    regression = regression_of(net, data, step, sigma)
    value = _log_mean_weight(net, data, regression, draw_paths(net, data, step, draw), ratio=True)
    if net.leak:  # it is part of the drift, so the reference has none
        still = integrate(data.intervals, leak=0)
        squares = scaled_moves(data, still, sigma).square() - regression.moves.square()
        value = value + data.total(squares / 2 + (still.spread / step.spread).log())
    return value


def _log_mean_weight(
    net: Dynamics, data: Sequences, regression: Regression, paths: Paths, ratio: bool
) -> Tensor:
    """log mean exp(−½ Σ ‖ε‖²) over the paths. A `ratio` adds ½ Σ ‖moves‖²."""
    if not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in regression)):
        value, _, result = weigh(regression, paths, ratio, moments=False)
        weights = result.weights
    else:
        _check_observation_gradient(net, regression)
        value, weights = _Weighted.apply(*regression, paths, net.hidden_whitening, ratio)
    if isinstance(net.hidden_start, LearnedStart) and torch.is_grad_enabled():
        shape = *paths.shape, paths.number
        log_start = net.hidden_start.log_prob(
            paths.start.view(*shape, net.hidden), data.x[..., :1, :]
        )
        score = (weights.view(shape) * log_start.sum(-1)).sum(-1)  # eq. 15 for the start; no value
        value = value + (score - score.detach())
    return value


def weigh(
    regression: Regression, paths: Paths, ratio: bool, moments: bool
) -> tuple[Tensor, Tensor, Rollout]:
    """`_log_mean_weight` with no gradient, then the residual and the moments that eq. 15 takes."""
    recursion, residual, common = couple(regression, paths, ratio)
    if paths.resampling is None or not recursion.drive.numel():
        result = rollout(recursion, paths.number, moments)
    else:
        result = filtered_rollout(recursion, paths.number, paths.resampling, moments)
    return common.add_(result.log_mean_weight.view(paths.shape)), residual, result


class _Weighted(torch.autograd.Function):
    """Eq. 8 forwards and eq. 15 backwards: not the derivative of the rollout."""

    @staticmethod
    def forward(
        ctx: Any, bias: Tensor, weight: Tensor, activity: Tensor, moves: Tensor, paths: Paths,
        whitening: Tensor, ratio: bool,
    ) -> tuple[Tensor, Tensor]:  # fmt: skip
        value, residual, result = weigh(
            Regression(bias, weight, activity, moves), paths, ratio, True
        )
        ctx.of_data = activity.requires_grad or moves.requires_grad
        kept_moves = moves if ratio and ctx.of_data else None
        ctx.save_for_backward(
            weight, activity, kept_moves, residual, paths.reach, whitening, *result
        )
        ctx.mark_non_differentiable(result.weights)
        return value, result.weights

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        weight, activity, moves, residual, reach, whitening, *result = ctx.saved_tensors
        upstream = upstream.view(*upstream.shape, 1, 1)
        with without_autocast(weight.device):
            gradient = weighted_gradient(
                weight,
                activity,
                residual,
                reach,
                whitening,
                Rollout(*result),
                upstream,
                ctx.of_data,
            )
        of_moves = gradient.moves if moves is None else gradient.moves + upstream * moves
        return gradient.bias, gradient.weight, gradient.activity, of_moves, None, None, None


def _check_observation_gradient(net: Dynamics, regression: Regression) -> None:
    if net.learns_hidden_drift or not regression.activity.requires_grad:
        return
    if not torch.compiler.is_compiling() and net.weight[..., : net.hidden, net.hidden :].any():
        raise ValueError(
            "eq. 15 gives no gradient for observations that drive hidden nodes whose dispersion "
            "has low rank: detach x, or leave weight[:hidden, hidden:] at zero"
        )


class _RefuseGradient(torch.autograd.Function):
    """Passes σ on to eq. 9, and refuses its gradient."""

    @staticmethod
    def forward(ctx: Any, sigma: Tensor) -> Tensor:
        return sigma.clone()

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> Tensor:
        raise RuntimeError(
            "log_likelihood is a ratio to a driftless network, which grows without bound as the "
            "dispersion falls: learn the dispersion from log_prob"
        )
