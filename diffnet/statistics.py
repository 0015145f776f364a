"""The E step: what a batch of sequences and their weighted paths say about each network."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from diffnet.likelihood import operands_of, start
from diffnet.likelihood.operands import shape_of
from diffnet.likelihood.plans import plan_for
from diffnet.network import DiffusionNetwork
from diffnet.noise import Draw
from diffnet.steps import integrate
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


class Statistics(NamedTuple):
    """Sums over sequences, in float64, with a row for each network. φ = (1, sigmoid(X))."""

    log_prob: Tensor
    gradient: Tensor  # eq. 15 for (b, W), with the observed rows in units of σ
    gram: Tensor  # Σ reach² E[φ φᵀ]
    hidden_gram: Tensor  # the same with the hidden nodes' reach, or a bound on it
    squares: Tensor  # Σ E[ε²] of each observed node
    increments: Moments  # ΔO / √Δt
    frames: Moments
    first_frames: Moments
    first_hidden: Moments
    first_products: Tensor  # Σ O(0) (O(0), E[H(0)])ᵀ

    def merge(self, other: "Statistics") -> "Statistics":
        def add(a: Any, b: Any) -> Any:
            return Moments(*map(torch.add, a, b)) if isinstance(a, Moments) else a + b

        return Statistics(*map(add, self, other))


def gather(net: DiffusionNetwork, batch: Batch, draw: Draw) -> Statistics:
    data, (o, options) = net.sequences(*batch), operands_of(net, *batch, draw)
    shape, hidden, networks = shape_of(o), net.hidden, net.bias[..., 0].numel()
    if shape[:-1] != net.batch_shape:
        raise ValueError(
            f"x of shape {tuple(batch.x.shape)} does not fit networks of shape {net.batch_shape}"
        )
    plan = plan_for(o, options._replace(save=True))
    value, weights, saved = plan.estimate(o)
    found = plan.gradient(o, value.new_ones(()).expand(shape), False, weights, saved)
    sums = {name: place.within(found.sums) for name, place in plan.places.items()}

    def rows(tensor: Tensor) -> Tensor:
        """`(..., batch, any, width)` as `(networks, rows, width)`."""
        rest = tensor.shape[-2:]
        return tensor.expand(*shape, *rest).reshape(networks, shape[-1] * rest[0], rest[1])

    def moments(values: Tensor, weights: Tensor) -> Moments:
        values, weights = rows(values).double(), rows(weights).double()
        return Moments(weights.sum(1), *((weights.mT @ v)[:, 0] for v in (values, values.square())))

    def by_network(tensor: Tensor) -> Tensor:
        return tensor.view(networks, *tensor.shape[len(shape) - 1 :]).double()

    slopes = by_network(torch.cat([sums["bias"][..., None], sums["weight"]], -1))
    slopes[:, hidden:] *= net.dispersion.view(-1, net.observed, 1)

    step = integrate(data.intervals, net.leak)
    reach = data.masked(step.gain / step.spread)
    reached = found.activity.unflatten(0, shape) / (step.gain / step.spread)
    parts = reach, reached, reach * data.x[..., :-1, :].sigmoid()
    regressors = torch.cat([rows(part) for part in parts], -1)
    gram = (regressors.mT @ regressors).double()
    gram[:, 1 : hidden + 1, 1 : hidden + 1] = by_network(sums["activity_square"])
    # With another leak, a hidden step has another reach. The largest ratio gives a shorter step
    # than Newton's where frames are unevenly spaced, which still cannot lower the objective.
    inner = integrate(data.intervals, net.hidden_leak)
    ratios = (inner.gain / inner.spread / reach).where(reach > 0, 0)
    ratio = ratios.max() if ratios.numel() else 0

    frames = data.x.shape[-2]
    lengths = data.lengths if data.lengths is not None else value.new_full((1,), frames).long()
    present = frame_mask(lengths, frames)[..., None]
    starts = start.states(o, draw.paths, data, shape).expand(*weights.shape, hidden)
    starts, weights = starts.unflatten(0, shape), weights.view(*shape, draw.paths, 1)
    first = rows(data.x[..., :1, :]).double()
    first_state = torch.cat([first, rows((weights * starts).sum(-2, keepdim=True)).double()], -1)
    return Statistics(
        value.double().sum(-1).view(networks),
        slopes,
        gram,
        gram * ratio**2,
        by_network(sums["squares"]),
        moments(data.x.diff(dim=-2) / data.intervals.sqrt(), present[..., 1:, :]),
        moments(data.x, present),
        moments(data.x[..., :1, :], present[..., :1, :]),
        moments(starts, weights * present[..., :1, :]),
        first.mT @ first_state,
    )
