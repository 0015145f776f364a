"""Eqs. 4 to 15 of Movellan and Mineiro, in their literal form: to read, and to test against.

A path is `(..., frames, nodes)`, hidden nodes first, and `dt` is `(frames − 1, 1)`. Eqs. 5 and 14
are the integrals over all hidden paths that eqs. 8 and 15 estimate.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor


class Network(NamedTuple):
    bias: Tensor  # (nodes,)
    weight: Tensor  # (nodes, nodes)
    sigma: float = 1.0


def drift(net: Network, states: Tensor) -> Tensor:
    """Eq. 16: μ = b + W s(X)."""
    return net.bias + states.sigmoid() @ net.weight.T


def log_likelihood(net: Network, path: Tensor, dt: Tensor, nodes: slice = slice(None)) -> Tensor:
    """Eq. 4: log L = Σ (μ·ΔX − ½ ‖μ‖² Δt) / σ²."""
    mu, moves = drift(net, path[..., :-1, :])[..., nodes], path.diff(dim=-2)[..., nodes]
    return (mu * moves - mu**2 * dt / 2).sum((-2, -1)) / net.sigma**2


def naive_estimate(net: Network, observed: Tensor, dt: Tensor, noise: Tensor) -> Tensor:
    """The log of eq. 6: the mean of L(H, O) over hidden paths that are drawn with no drift."""
    driftless = Network(0 * net.bias, 0 * net.weight, net.sigma)
    return _log_mean_exp(log_likelihood(net, clamped_paths(driftless, observed, dt, noise), dt))


def clamped_paths(net: Network, observed: Tensor, dt: Tensor, noise: Tensor) -> Tensor:
    """Eq. 7: dH = μ_h dt + σ dB from H = 1, with the observed nodes held to `observed`.

    `noise` is standard normal, `(..., paths, frames − 1, hidden)`.
    """
    *paths, steps, hidden = noise.shape
    observed = observed.expand(*paths, -1, -1)
    states = [torch.cat([noise.new_ones(*paths, hidden), observed[..., 0, :]], -1)]
    for t in range(steps):
        move = drift(net, states[t])[..., :hidden] * dt[t]
        move = move + net.sigma * dt[t].sqrt() * noise[..., t, :]
        states.append(torch.cat([states[t][..., :hidden] + move, observed[..., t + 1, :]], -1))
    return torch.stack(states, -2)


def estimate(net: Network, observed: Tensor, dt: Tensor, noise: Tensor) -> Tensor:
    """The log of eq. 8: the mean of w over the paths of eq. 7."""
    paths = clamped_paths(net, observed, dt, noise)
    return _log_mean_exp(log_weight(net, paths, dt, hidden=noise.shape[-1]))


def log_weight(net: Network, path: Tensor, dt: Tensor, hidden: int) -> Tensor:
    """Eq. 9: log w is eq. 4 over the observed nodes alone."""
    return log_likelihood(net, path, dt, slice(hidden, None))


def path_gradient(net: Network, path: Tensor, dt: Tensor) -> tuple[Tensor, Tensor]:
    """Eqs. 10 to 12: ∇ log L = Σ J dI / σ², where J = ∂μ/∂λ is 1 for b, and s(X) for W."""
    scaled = innovations(net, path, dt) / net.sigma**2
    return scaled.sum(-2), scaled.mT @ path[..., :-1, :].sigmoid()


def innovations(net: Network, path: Tensor, dt: Tensor) -> Tensor:
    """The steps of eq. 13: dI = ΔX − μ Δt."""
    return path.diff(dim=-2) - drift(net, path[..., :-1, :]) * dt


def gradient(net: Network, observed: Tensor, dt: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Eq. 15 for b and W: Σ w ∇ log L / Σ w over the paths of eq. 7."""
    paths = clamped_paths(net, observed, dt, noise)
    weights = log_weight(net, paths, dt, hidden=noise.shape[-1]).softmax(-1)
    of_bias, of_weight = path_gradient(net, paths, dt)
    return (weights[..., None] * of_bias).sum(-2), (weights[..., None, None] * of_weight).sum(-3)


def _log_mean_exp(values: Tensor) -> Tensor:
    return values.logsumexp(-1) - math.log(values.shape[-1])
