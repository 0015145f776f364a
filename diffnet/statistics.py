"""The E step: what a batch of sequences and their weighted paths say about each network."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from diffnet.kernels.arguments import Shape, broadcast
from diffnet.likelihood import operands_of, start
from diffnet.likelihood.operands import shape_of
from diffnet.likelihood.plans import plan_for
from diffnet.network import DiffusionNetwork
from diffnet.noise import Draw
from diffnet.steps import Sequences, integrate, unchecked
from seqbatch import frame_mask


class Batch(NamedTuple):
    """The arguments of `DiffusionNetwork.log_prob`. A sequence of length 0 counts for nothing."""

    x: Tensor
    lengths: Tensor | None = None
    times: Tensor | None = None


class Moments(NamedTuple):
    """Weighted sums of 1, x and x², for each network."""

    weight: Tensor  # (networks, 1)
    total: Tensor  # (networks, nodes)
    square: Tensor  # (networks, nodes)

    def mean(self) -> Tensor:
        return self.total / self.weight.clamp(min=1e-30)

    def variance(self) -> Tensor:
        """Zero where it is no more than rounding."""
        mean_square = self.square / self.weight.clamp(min=1e-30)
        variance = mean_square - self.mean().square()
        return variance.where(variance > 1e-13 * mean_square, 0)

    def pooled(self) -> "Moments":
        return Moments(*(field.sum(0) for field in self))


class FrameStatistics(NamedTuple):
    """Sums over sequences that need no paths, and so are the same in every round."""

    increments: Moments  # ΔO / √Δt
    frames: Moments
    first_frames: Moments


class PathStatistics(NamedTuple):
    """Sums over sequences, in float64, with a row for each network.

    φ is (1, sigmoid(X)), without the observed nodes if no weight from them is learned.
    """

    log_prob: Tensor
    gradient: Tensor  # eq. 15 for (b, W), with the observed rows in units of σ
    gram: Tensor  # Σ reach² E[φ φᵀ]
    hidden_gram: Tensor  # the same with the hidden nodes' reach, or a bound on it
    squares: Tensor  # Σ E[ε²] of each observed node
    first_hidden: Moments  # these two have no columns unless the hidden start is learned
    first_products: Tensor  # Σ O(0) (O(0), E[H(0)])ᵀ


def added(total: Any, more: Any) -> Any:
    """The sum of tensors, or of named tuples of them. `total` is None before the first."""
    if total is None:
        return more
    return total + more if isinstance(more, Tensor) else more._make(map(added, total, more))


def frame_statistics(net: DiffusionNetwork, batch: Batch) -> FrameStatistics:
    """It also refuses bad input."""
    data = net.sequences(*batch)
    shape = broadcast((*net.batch_shape, 1), data.x.shape[:-2], data.intervals.shape[:-2])
    if shape[:-1] != net.batch_shape:
        raise ValueError(
            f"x of shape {tuple(batch.x.shape)} does not fit networks of shape {net.batch_shape}"
        )
    present = _present(data)
    return FrameStatistics(
        _moments(data.x.diff(dim=-2) / data.intervals.sqrt(), present[..., 1:, :], shape),
        _moments(data.x, present, shape),
        _moments(data.x[..., :1, :], present[..., :1, :], shape),
    )


def path_statistics(net: DiffusionNetwork, batch: Batch, draw: Draw) -> PathStatistics:
    """For a batch that `frame_statistics` has accepted."""
    o, options = operands_of(net, *batch, draw)
    data, shape, hidden = unchecked(o.x, o.lengths, o.times, options.dt), shape_of(o), net.hidden
    plan, networks = plan_for(o, options._replace(save=True)), math.prod(net.batch_shape)
    value, weights, saved = plan.estimate(o)
    found = plan.gradient(o, value.new_ones(()).expand(shape), False, weights, saved)
    sums = {
        name: place.within(found.sums).view(networks, *place.shape[len(shape) - 1 :]).double()
        for name, place in plan.places.items()
    }
    slopes = torch.cat([sums["bias"][..., None], sums["weight"]], -1)
    slopes[:, hidden:] *= net.dispersion.view(-1, net.observed, 1)

    step = integrate(data.intervals, net.leak)
    reach = data.masked(step.gain / step.spread)
    squared = _rows(reach.square(), shape)
    activity = found.activity.view(networks, squared.shape[1], hidden)
    gram = slopes.new_zeros(networks, 1 + hidden, 1 + hidden)
    gram[:, 0, 0], gram[:, 1:, 1:] = squared.sum((1, 2)), sums["activity_square"]
    gram[:, 0, 1:] = gram[:, 1:, 0] = activity.sum(1)
    if net.lateral or net.learns_hidden_drift:
        inputs = _rows(data.cleared().x[..., :-1, :].sigmoid(), shape)
        rows = (inputs.mT @ torch.cat([squared, activity, squared * inputs], 2)).double()
        gram = torch.cat([torch.cat([gram, rows[..., : 1 + hidden].mT], 2), rows], 1)
    # With another leak, a hidden step has another reach. The largest ratio gives a shorter step
    # than Newton's where frames are unevenly spaced, which still cannot lower the objective.
    ratio: Tensor | float = 0.0
    if net.learns_hidden_drift and reach.numel():
        inner = integrate(data.intervals, net.hidden_leak)
        ratio = (inner.gain / inner.spread / reach).where(reach > 0, 0).max()

    weights, first = weights.view(*shape, draw.paths, 1), data.first_frames()
    if o.hidden_log_scale is None:
        starts, first = weights[..., :0], first[..., :0]
    else:
        starts = start.states(o, draw.paths, data, shape).view(*shape, draw.paths, hidden)
    means = _rows((weights * starts).sum(-2, keepdim=True), shape).double()
    first = _rows(first, shape).double()
    return PathStatistics(
        value.double().sum(-1).view(networks),
        slopes,
        gram,
        gram * ratio**2,
        sums["squares"],
        _moments(starts, weights * _present(data)[..., :1, :], shape),
        first.mT @ torch.cat([first, means], -1),
    )


def _present(data: Sequences) -> Tensor:
    """Which frames are not padding, `(..., batch or 1, frames, 1)`."""
    frames = data.x.shape[-2]
    lengths = (
        torch.full((1,), frames, device=data.x.device) if data.lengths is None else data.lengths
    )
    return frame_mask(lengths, frames)[..., None]


def _moments(values: Tensor, weights: Tensor, shape: Shape) -> Moments:
    values, weights = _rows(values, shape).double(), _rows(weights, shape).double()
    return Moments(weights.sum(1), *((weights.mT @ v)[:, 0] for v in (values, values.square())))


def _rows(tensor: Tensor, shape: Shape) -> Tensor:
    """`(..., batch, any, width)` as `(networks, rows, width)`."""
    count, width = tensor.shape[-2:]
    whole = tensor.expand(*shape, count, width)
    return whole.reshape(math.prod(shape[:-1]), shape[-1] * count, width)
