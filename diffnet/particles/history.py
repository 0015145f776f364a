"""What a filter's particles say afterwards: filtered and smoothed states."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from diffnet.particles.timeline import Timeline
from diffnet.process import Process
from diffnet.steps import integrate


class Belief(NamedTuple):
    """A distribution of states: the hidden nodes, then the observed ones."""

    mean: Tensor
    deviation: Tensor


class History(NamedTuple):
    """The particles at every point of a timeline. Leading dimensions are `(..., batch)`."""

    states: Tensor  # (..., points, paths, nodes)
    log_weights: Tensor  # (..., points, paths): normalised, given what is known up to each point
    parents: Tensor  # (..., points − 1, paths)


def belief(states: Tensor, weights: Tensor) -> Belief:
    """The moments of `(..., paths, nodes)` under normalised weights `(..., paths)`."""
    offsets = states - states[..., :1, :]  # so that a known value has no deviation at all
    shift = (weights[..., None] * offsets).sum(-2, keepdim=True)
    variance = (weights[..., None] * (offsets - shift).square()).sum(-2)
    return Belief(states[..., 0, :] + shift[..., 0, :], variance.sqrt())


def drawn_path(history: History, uniform: Tensor) -> Tensor:
    """The ancestors of a last particle that `uniform` picks by weight: `(..., points, nodes)`."""
    bounds = history.log_weights[..., -1, :].exp().cumsum(-1)
    last = (bounds[..., :-1] < uniform[..., None]).sum(-1)
    return traced(history, last, history.parents.unbind(-2))


def traced(history: History, last: Tensor, parents: Sequence[Tensor]) -> Tensor:
    """The states that lead to the `last` particles by these `parents`."""
    path = [last[..., None]]
    for step in reversed(parents):
        path.append(step.gather(-1, path[-1]))
    return history.states.take_along_dim(torch.stack(path[::-1], -2)[..., None], -2).squeeze(-2)


def step_noise(
    model: Process, before: Tensor, after: Tensor, intervals: Tensor
) -> tuple[Tensor, Tensor]:
    """Two whitened tensors `(..., batch, any, sources)` whose difference is a step's ε.

    The first is of the states `after` it, the second of what the states `before` it predict.
    """
    n, drift = model.hidden, model.activation(before.flatten(-3, -2)).view_as(before)
    own, inner = integrate(intervals, model.leak), integrate(intervals, model.hidden_leak)

    def whitened(hidden: Tensor, observed: Tensor) -> Tensor:
        scale = own.spread * model.dispersion[..., None, None, :]
        return torch.cat([hidden / inner.spread @ model.hidden_whitening.mT, observed / scale], -1)

    hidden = inner.decay * before[..., :n] + inner.gain * drift[..., :n]
    observed = own.decay * before[..., n:] + own.gain * drift[..., n:]
    return whitened(after[..., :n], after[..., n:]), whitened(hidden, observed)


def log_transitions(model: Process, history: History, line: Timeline, t: int) -> Tensor:
    """`(..., to, from)`: step t's log-density between all pairs of particles, plus a constant."""
    before, after = history.states[..., t, :, :], history.states[..., t + 1, :, :]
    reached, expected = step_noise(model, before, after, line.intervals[..., t, None, :])
    origin = expected[..., :1, :]  # `cdist` loses digits far from the origin
    return -torch.cdist(reached - origin, expected - origin).square() / 2


def smoothed_weights(model: Process, history: History, line: Timeline) -> Tensor:
    """Each particle's weight given the whole sequence, `(..., points, paths)`.

    A particle hands its weight to all those before it that could have led to it. Where the hidden
    dispersion has low rank, only its parent could have.
    """
    weights, live = [history.log_weights[..., -1, :].exp()], line.live()
    for t in reversed(range(live.shape[-1])):
        if model.learns_hidden_drift:
            joint = log_transitions(model, history, line, t) + history.log_weights[..., t, None, :]
            handed = (weights[-1][..., None, :] @ joint.softmax(-1)).squeeze(-2)
        else:
            handed = torch.zeros_like(weights[-1]).scatter_add(
                -1, history.parents[..., t, :], weights[-1]
            )
        weights.append(handed.where(live[..., t, None], weights[-1]))
    return torch.stack(weights[::-1], -2)
