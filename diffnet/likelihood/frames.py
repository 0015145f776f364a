"""The parts of eqs. 8 and 15 that concern the frames and need no hidden path."""

import math

import torch
from torch import Tensor

from diffnet.likelihood.operands import Operands, Options
from diffnet.steps import Sequences, Step


def connections(o: Operands, options: Options) -> Tensor:
    """W as the drift uses it."""
    if options.lateral:
        return o.weight
    weight, hidden = o.weight.clone(), len(o.hidden_dispersion)
    weight[..., hidden:, hidden:] = 0
    return weight


def log_normaliser(o: Operands, data: Sequences, step: Step) -> Tensor:
    """The terms of the steps' Gaussian log-density that hold no ε."""
    log_spreads = data.total((step.spread * math.sqrt(math.tau)).log())
    return -(data.counts() * o.log_dispersion.sum(-1, keepdim=True) + o.x.shape[-1] * log_spreads)


def leak_log_ratio(o: Operands, data: Sequences, step: Step) -> Tensor:
    """What a leak adds to eq. 9. It is part of the drift, so the reference network has none."""
    x, variance = data.cleared().x, (2 * o.log_dispersion[..., None, None, :]).exp()
    before, after, root = x[..., :-1, :], x[..., 1:, :], data.intervals.sqrt()
    squares = ((after - before) / root) ** 2 - ((after - step.decay * before) / step.spread) ** 2
    return data.total(squares / variance / 2 + (root / step.spread).log())


def gradient(
    o: Operands, options: Options, data: Sequences, step: Step, innovations: Tensor,
    upstream: Tensor,
) -> Tensor:  # fmt: skip
    """A frame ends one step, begins the next, and drives that one through its sigmoid."""
    x, (frames, observed) = data.cleared().x, o.x.shape[-2:]
    shape, activity = (*upstream.shape, frames - 1, observed), x[..., :-1, :].sigmoid()
    innovations = innovations.view(*upstream.shape[:-1], *innovations.shape[1:])
    of_activity = innovations @ connections(o, options)[..., -observed:]
    of_after = innovations[..., -observed:].view(shape) / -step.gain
    of_before = of_activity.view(shape).mul_(activity * (1 - activity))
    of_before.addcmul_(of_after, step.decay, value=-1)
    if options.ratio:  # the reference network's own steps
        moves = data.masked(x.diff(dim=-2) / data.intervals)
        reference = (
            moves * (upstream[..., None] / (2 * o.log_dispersion[..., None, :]).exp())[..., None, :]
        )
        of_after, of_before = of_after + reference, of_before - reference
    result = torch.zeros_like(o.x)
    result[..., 1:, :] = of_after.sum_to_size(result[..., 1:, :].shape)
    result[..., :-1, :] += of_before.sum_to_size(result[..., 1:, :].shape)
    return result
