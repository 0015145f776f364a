"""An extended Kalman filter and smoother for a `MemoryNetwork`, whose nodes are seen exactly.

Its hidden nodes have no noise, so particles would all descend from one. This needs none.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from diffnet.series.memory import MemoryNetwork


class Update(NamedTuple):
    """A frame of the filter. A last dimension of 2 is for the mean, then for a simulated error."""

    filtered: Tensor  # (batch, observed, 2)
    covariance: Tensor  # (batch, observed, nodes), filtered
    gain: Tensor  # (batch, nodes, observed)
    precision: Tensor  # (batch, observed, observed) of the innovation; zero where it is missing
    innovation: Tensor  # (batch, observed, 2)
    jacobian: Tensor  # (batch, observed, nodes) of the step to the next frame
    log_prob: Tensor  # (batch,) of the frame's known values


class Smoothed(NamedTuple):
    """The observed nodes given all the known values, each `(batch, frames, observed)`."""

    mean: Tensor
    deviation: Tensor
    draw: Tensor  # from their joint distribution, by Durbin and Koopman's simulation smoother


def kalman_filter(
    net: MemoryNetwork, x: Tensor, known: Tensor, noise: Tensor | None = None
) -> Iterator[Update]:
    """`x` is standardised, as the first frame is taken to be. `noise` like it drives the error."""
    batch, frames, observed = x.shape
    n, upper = net.hidden, net.hidden_jacobian().expand(batch, -1, -1)
    noise = torch.zeros_like(x) if noise is None else noise
    shocks, added = noise @ torch.linalg.cholesky(net.covariance).T, pad(net.covariance, [n, 0] * 2)
    mean = pad(net.hidden_start.mean, (0, observed)).expand(batch, -1)
    error, covariance = pad(noise[:, 0], (n, 0)), pad(torch.eye(observed).to(x), [n, 0] * 2)
    certain = known.all(2).all(0).cumprod(0).tolist()  # until the first gap, the state is known
    for t in range(frames):
        seen = known[:, t, :, None].to(x)
        state = torch.stack([mean, error], -1)
        innovation = (pad(x[:, t, :, None], (0, 1)) - state[:, n:]) * seen
        cross = covariance[..., n:] * seen.mT
        root = torch.linalg.cholesky(cross[:, n:] * seen + (1 - seen[..., 0]).diag_embed())
        precision = torch.cholesky_inverse(root) * seen
        gain = cross @ precision
        state, covariance = state + gain @ innovation, covariance - gain @ cross.mT
        squares = (innovation * (precision @ innovation))[..., 0] + math.log(math.tau) * seen[
            ..., 0
        ]
        log_prob = -(squares / 2 + root.diagonal(0, 1, 2).log()).sum(-1)
        mean, lower = net.step(state[..., 0], 0 * added if certain[t] else covariance)
        rows = state[:, n:].clone(), covariance[:, n:].clone()  # views would keep the whole
        yield Update(*rows, gain, precision, innovation, lower, log_prob)

        jacobian = torch.cat([upper, lower], 1)
        error = (jacobian @ state[..., 1:])[..., 0] + pad(shocks[:, (t + 1) % frames], (n, 0))
        carried = 0 * added if certain[t] else jacobian @ covariance @ jacobian.mT
        covariance = (carried + carried.mT) / 2 + added


def smooth(net: MemoryNetwork, x: Tensor, known: Tensor, noise: Tensor | None = None) -> Smoothed:
    """By Bryson and Frazier's backward pass, which inverts no covariance of the state."""
    n, nodes, results = net.hidden, net.hidden + net.observed, []
    upper, identity = net.hidden_jacobian().expand(len(x), -1, -1), torch.eye(nodes).to(x)
    slope, curvature = x.new_zeros(len(x), nodes, 2), x.new_zeros(len(x), nodes, nodes)
    for u in reversed(list(kalman_filter(net, x, known, noise))):
        jacobian = torch.cat([upper, u.jacobian], 1)
        slope, curvature = jacobian.mT @ slope, jacobian.mT @ curvature @ jacobian
        mean, error = (u.filtered + u.covariance @ slope).unbind(-1)
        explained = (u.covariance @ curvature * u.covariance).sum(-1)
        variance = u.covariance[..., n:].diagonal(0, 1, 2) - explained
        results.append((mean, variance.clamp(min=0).sqrt(), mean + error))
        kept = identity - pad(u.gain, (n, 0))
        slope = kept.mT @ slope + pad(u.precision @ u.innovation, (0, 0, n, 0))
        curvature = kept.mT @ curvature @ kept + pad(u.precision, [n, 0] * 2)
    return Smoothed(*(torch.stack(parts[::-1], 1) for parts in zip(*results, strict=True)))
