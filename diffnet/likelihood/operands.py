"""What the likelihood's operator takes and gives.

The networks have `batch_shape` B, H hidden nodes with K sources of noise, and O observed nodes.
Leading dimensions broadcast to the value's, whose M = N · batch sequences take S steps.
"""

import math
from collections.abc import Sequence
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
    saved: Sequence[Tensor]  # five tensors, which each implementation chooses


class Gradient(NamedTuple):
    """Each sequence counts as much as its gradient from upstream."""

    sums: Tensor  # the fields of `Sums` end to end, so that one launch adds up their parts
    x: Tensor  # empty unless it was asked for
    activity: Tensor  # (M, S, H): reach² · E[z], where z = sigmoid(H)


class Sums(NamedTuple):
    """Each network's sums over its sequences, `(*B, ...)`. First comes eq. 15 for its operands."""

    bias: Tensor
    weight: Tensor
    log_dispersion: Tensor
    squares: Tensor  # Σ E[ε²], for the noise ε that each observed node's steps needed
    activity_square: Tensor  # Σ reach² · E[z zᵀ]
    hidden_mean: Tensor  # this and the rest are empty unless they are learned
    hidden_log_scale: Tensor
    coupling: Tensor
    observed_mean: Tensor
    observed_log_scale: Tensor


def shape_of(o: Operands) -> Shape:
    """The value's shape."""
    return broadcast(
        (*o.bias.shape[:-1], 1),
        o.x.shape[:-2],
        () if o.lengths is None else o.lengths.shape,
        () if o.times is None else o.times.shape[:-1],
    )


def sum_shapes(o: Operands) -> list[Shape]:
    """Of the fields of `Sums`."""
    (*networks, nodes), observed = o.bias.shape, o.x.shape[-1]
    hidden = nodes - observed
    own = [(nodes,), (nodes, nodes), (observed,), (observed,), (hidden, hidden)]
    starts = o.hidden_log_scale, o.hidden_log_scale, o.coupling, o.observed_mean, o.observed_mean
    return [(*networks, *shape) for shape in own] + [(0,) if t is None else t.shape for t in starts]


def split_sums(sums: Tensor, o: Operands) -> Sums:
    shapes = sum_shapes(o)
    parts = sums.split_with_sizes([math.prod(shape) for shape in shapes])
    return Sums(*map(Tensor.view, parts, shapes))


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
