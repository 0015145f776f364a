"""What the likelihood's operator takes and gives.

The networks have `batch_shape` B, H hidden nodes with K sources of noise, and O observed nodes.
Leading dimensions broadcast to the value's, whose M = N · batch sequences take S steps.
"""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from torch import Tensor

from diffnet.kernels.arguments import Shape, broadcast
from diffnet.kernels.checks import check_paths, require


class Operands(NamedTuple):
    x: Tensor  # (..., batch, frames, O)
    bias: Tensor  # (*B, H + O)
    weight: Tensor  # (*B, H + O, H + O): [[recurrent, sensing], [readout, lateral]]
    log_dispersion: Tensor  # (*B, O) or (O,)
    # The first hidden state is mean + coupling · O(0) + scale · ε if it is learned,
    hidden_mean: Tensor  # (*B, H), or (H,) if it is not
    hidden_log_scale: Tensor | None  # (*B, H)
    coupling: Tensor | None  # (*B, H, O)
    observed_mean: Tensor | None  # (*B, O), to score the first frame
    observed_log_scale: Tensor | None  # (*B, O)
    # and otherwise mean + spread · ε. From here on nothing has a gradient.
    hidden_spread: Tensor | None  # (H, any)
    hidden_dispersion: Tensor  # (H, K)
    hidden_whitening: Tensor  # (K, H)
    lengths: Tensor | None  # (..., batch)
    times: Tensor | None  # (..., batch or 1, frames) or (frames,), on any device
    keys: Tensor | None  # (..., batch or 1)
    seed: Tensor  # ()


class Options(NamedTuple):
    dt: float
    leak: float
    hidden_leak: float
    paths: int
    lateral: bool  # are the observed nodes connected to each other?
    diagonal: bool  # is the hidden dispersion?
    ratio: bool  # w is eq. 9, and not the density of the steps
    undriven: bool  # give NaN if the observed nodes drive the hidden ones
    threshold: float | None  # for resampling; None for eq. 8
    guided: bool
    save: bool  # keep what the gradient needs


class Estimate(NamedTuple):
    value: Tensor  # (..., batch): the log of eq. 8, or NaN for a malformed sequence
    weights: Tensor  # (M, paths): w / Σ w
    saved: Sequence[Tensor]  # whatever the implementation needs for the gradient, if asked


class Gradient(NamedTuple):
    """Each sequence counts as much as its gradient from upstream."""

    sums: Tensor  # see `sum_places`: as one tensor, a single launch adds up their parts
    x: Tensor  # empty unless it was asked for
    activity: Tensor  # (M, S, H): reach² · E[z], where z = sigmoid(H)


class Place(NamedTuple):
    start: int
    stop: int
    shape: Shape

    def within(self, sums: Tensor) -> Tensor:
        return sums[self.start : self.stop].view(self.shape)


def shape_of(o: Operands) -> Shape:
    """The value's shape."""
    return broadcast(
        (*o.bias.shape[:-1], 1),
        o.x.shape[:-2],
        () if o.lengths is None else o.lengths.shape,
        () if o.times is None else o.times.shape[:-1],
    )


def sum_places(o: Operands) -> dict[str, Place]:
    """Each network's sums over its sequences. Under an operand's name is eq. 15 for it."""
    (*networks, nodes), observed = o.bias.shape, o.x.shape[-1]
    shapes: dict[str, Shape] = {
        "bias": o.bias.shape,
        "weight": o.weight.shape,
        "log_dispersion": (*networks, observed),
        "squares": (*networks, observed),  # Σ E[ε²], for the noise ε that a node's steps needed
        "activity_square": (*networks, nodes - observed, nodes - observed),  # Σ reach² · E[z zᵀ]
    }
    starts = ["hidden_mean"] * (o.hidden_log_scale is not None)
    for name in *starts, "hidden_log_scale", "coupling", "observed_mean", "observed_log_scale":
        if (tensor := getattr(o, name)) is not None:
            shapes[name] = tensor.shape
    stops = list(accumulate(map(math.prod, shapes.values())))
    return dict(zip(shapes, map(Place, [0, *stops], stops, shapes.values()), strict=True))


def sum_size(o: Operands) -> int:
    return [*sum_places(o).values()][-1].stop


def check_operands(o: Operands, options: Options) -> None:
    if o.x.ndim < 3 or 0 in o.x.shape[-2:] or o.bias.ndim < 1 or o.hidden_dispersion.ndim != 2:
        raise ValueError("x needs frames and features, bias nodes, and hidden_dispersion columns")
    (batch, frames, observed), (hidden, sources) = o.x.shape[-3:], o.hidden_dispersion.shape
    networks, nodes, learned = o.bias.shape[:-1], hidden + observed, o.hidden_log_scale is not None
    require(
        o.x,
        x=(o.x, o.x.shape),
        bias=(o.bias, (*networks, nodes)),
        weight=(o.weight, (*networks, nodes, nodes)),
        log_dispersion=(o.log_dispersion, (observed,), (*networks, observed)),
        hidden_mean=(o.hidden_mean, (*networks, hidden) if learned else (hidden,)),
        hidden_log_scale=(o.hidden_log_scale, (*networks, hidden)),
        coupling=(o.coupling, (*networks, hidden, observed)),
        observed_mean=(o.observed_mean, (*networks, observed)),
        observed_log_scale=(o.observed_log_scale, (*networks, observed)),
        hidden_spread=(o.hidden_spread, (hidden, 0), (hidden, None)),
        hidden_dispersion=(o.hidden_dispersion, (hidden, hidden if options.diagonal else sources)),
        hidden_whitening=(o.hidden_whitening, (sources, hidden)),
        lengths=(o.lengths, (batch,), (..., batch)),
        times=(o.times, (frames,), (..., batch, frames), (..., 1, frames)),
        keys=(o.keys, (batch,), (..., batch), (..., 1)),
        seed=(o.seed, ()),
    )
    check_paths(options.paths)
    if (o.observed_mean is None) != (o.observed_log_scale is None):
        raise ValueError("observed_mean and observed_log_scale go together")
    if (o.hidden_spread is None) != learned or (o.coupling is not None and not learned):
        raise ValueError("a start has either a spread, or a log_scale and perhaps a coupling")
    if o.keys is not None and broadcast(shape := shape_of(o), o.keys.shape) != shape:
        raise ValueError(f"keys of shape {tuple(o.keys.shape)} do not broadcast to {shape}")
