"""Diffusion networks to test, and their equations written out literally as an oracle."""

import numpy as np
import torch
from torch.distributions import MultivariateNormal, Normal

from diffnet import DiffusionNetwork, FixedStart


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def random_network(observed=3, hidden=2, batch_shape=(), scale=1.0, **options):
    """In float64, with every parameter away from its first value."""
    net = DiffusionNetwork(observed, hidden, batch_shape, **options).double()
    with torch.no_grad():
        for name, parameter in net.named_parameters():
            parameter.normal_(0, scale if name in ("bias", "weight") else 0.3)
    return net


VARIANTS = {
    "paper": {},
    "leak": {"leak": 3.0, "dispersion": 0.7},
    "two leaks": {"leak": 9.0, "hidden_leak": 0.0, "lateral": False, "share_dispersion": True},
    "learned": {"learn_dispersion": True, "learn_initial": True},
    "coupled": {"couple_initial": True},
    "matrix": {
        "hidden_dispersion": torch.tensor([[1.0, 0.5, 0.0], [-0.25, 0.5, 1.0]]),
        "hidden_start": FixedStart(torch.tensor([0.5, -1.0]), torch.tensor([[1.0], [2.0]])),
    },
}


def step_law(state, activation, leak, dt):
    """The mean of the next state, and its variance per unit of σ²."""
    if leak == 0:
        return state + activation * dt, dt
    decay = torch.exp(-leak * dt)
    return decay * state + (1 - decay) / leak * activation, (1 - decay**2) / (2 * leak)


def literal_log_densities(net, hidden, x, times):
    """log p(O | H) and log p(H | O) for one network and one sequence.

    `hidden` is (paths, frames, hidden). The last hidden state affects nothing, and is left out.
    """
    n, dt = net.hidden, times.diff()[:, None]
    states = torch.cat([hidden, x.expand(len(hidden), -1, -1)], -1)[:, :-1]
    activation = net.bias + torch.sigmoid(states) @ (net.weight * net.connected).T
    mean, variance = step_law(states[..., n:], activation[..., n:], net.leak, dt)
    log_w = Normal(mean, net.dispersion * variance.sqrt()).log_prob(x[1:]).sum((1, 2))
    log_h = torch.zeros_like(log_w)
    if n and net.learns_hidden_drift and len(x) > 2:
        mean, variance = step_law(states[..., :n], activation[..., :n], net.hidden_leak, dt)
        covariance = net.hidden_dispersion @ net.hidden_dispersion.T * variance[..., None]
        log_h = MultivariateNormal(mean, covariance).log_prob(hidden[:, 1:])[:, :-1].sum(1)
    if hasattr(start := net.observed_start, "log_scale"):
        log_w = log_w + Normal(start.mean, start.log_scale.exp()).log_prob(x[0]).sum()
    if n and hasattr(start := net.hidden_start, "log_scale"):
        mean = start.mean if start.coupling is None else start.mean + start.coupling @ x[0]
        log_h = log_h + Normal(mean, start.log_scale.exp()).log_prob(hidden[:, 0]).sum(1)
    return log_w, log_h


def driftless_log_density(net, x, times):
    return Normal(x[:-1], net.dispersion * times.diff()[:, None].sqrt()).log_prob(x[1:]).sum()


def uneven_times(*shape):
    return (0.02 + 0.05 * torch.rand(*shape, dtype=torch.float64)).cumsum(-1)


def by_quadrature(net, x, times):
    """A grid of paths of one hidden node, and their shares of p(O), for four frames."""
    nodes, weights = map(torch.tensor, np.polynomial.hermite_e.hermegauss(60))
    noise, weights = torch.cartesian_prod(nodes, nodes), torch.outer(weights, weights).flatten()
    states = [torch.ones(len(noise), dtype=torch.float64)]
    for t, dt in enumerate(times.diff()[:2]):
        pull = net.weight[0, 0] * states[t].sigmoid() + net.weight[0, 1:] @ x[t].sigmoid()
        states.append(states[t] + (net.bias[0] + pull) * dt + dt.sqrt() * noise[:, t])
    hidden = torch.stack([*states, states[-1]], 1)[..., None]  # the last affects nothing
    log_w, _ = literal_log_densities(net, hidden, x, times)
    return hidden, log_w + (weights / weights.sum()).log()
