"""Hidden paths along given observations: eqs. 7 to 9.

In units of σ, a step of the observed nodes has noise ε = residual − reach · readout z, where
z = sigmoid(H) and `residual` is the same for every path. So the terms of −½‖ε‖² that hold z are
all that the kernels see, and a path's cost does not grow with the number of features.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from diffnet.dynamics import Dynamics
from diffnet.kernels import Recursion
from diffnet.noise import Draw, Resampling, noise_for
from diffnet.steps import Sequences, Step, integrate, scaled_moves


class Regression(NamedTuple):
    """The observed steps in units of σ: moves = reach · (bias + weight [z, activity]) + ε.

    The hidden nodes' rows of `bias` and `weight` are the network's own.
    """

    bias: Tensor  # (..., nodes)
    weight: Tensor  # (..., nodes, nodes)
    activity: Tensor  # (..., batch, steps, observed): sigmoid(O)
    moves: Tensor  # (..., batch, steps, observed)


class Paths(NamedTuple):
    """All that the recursion needs beside the regression, for sequences of `shape`."""

    shape: tuple[int, ...]  # (..., batch): the networks and the sequences, broadcast together
    number: int  # of paths for each sequence
    resampling: Resampling | None
    reach: Tensor  # (..., batch, steps, 1): gain / spread of the observed nodes, 0 in the padding
    start: Tensor
    dispersion: Tensor
    steps: Tensor
    counts: Tensor
    seed: Tensor
    keys: Tensor


class Coupling(NamedTuple):
    recursion: Recursion
    residual: Tensor  # (*shape, steps, observed)
    common: Tensor  # (*shape): the part of log w that all paths share


def regression_of(net: Dynamics, data: Sequences, step: Step, sigma: Tensor) -> Regression:
    units = torch.nn.functional.pad(sigma, (net.hidden, 0), value=1.0)
    return Regression(
        net.bias / units,
        net.connections() / units.unsqueeze(-1),
        data.x[..., :-1, :].sigmoid(),
        scaled_moves(data, step, sigma),
    )


def draw_paths(net: Dynamics, data: Sequences, step: Step, draw: Draw) -> Paths:
    noise = noise_for(net, draw, data.x.shape[:-2], data.intervals.shape[:-2])
    shape, seed, keys = noise.shape, noise.seed, noise.keys
    if net.hidden_start.sources:
        start = net.hidden_start(noise.of_start(net.hidden_start.sources), data.x[..., :1, :])
        start = start.detach().flatten(0, -3)
    else:
        start = net.hidden_start.mean.view(1, 1, net.hidden)

    reach = step.gain / step.spread
    hidden_step = (
        step if net.hidden_leak == net.leak else integrate(data.intervals, net.hidden_leak)
    )
    table = _rows(torch.cat([*hidden_step, reach], -1), shape, 2)
    if data.lengths is None or data.taken is None:
        counts = keys.new_full((1,), reach.shape[-2])
    else:
        counts, reach = _rows((data.lengths - 1).clamp(min=0), shape, 0), reach * data.taken
    return Paths(
        shape,
        draw.paths,
        draw.resampling,
        reach,
        start,
        net.hidden_dispersion,
        table,
        counts,
        seed,
        keys,
    )


def couple(regression: Regression, paths: Paths, ratio: bool = False) -> Coupling:
    """Apply eq. 16's observed columns to all steps at once. Not for autograd: it works in place."""
    bias, weight, activity, moves = regression
    hidden, networks = paths.dispersion.shape[0], math.prod(paths.shape[:-1])
    *_, steps, observed = moves.shape
    blocks, sequences = [hidden, observed], paths.keys.shape[0]

    def by_network(tensor: Tensor, *own: int) -> Tensor:
        leading = paths.shape[:-1]
        if tensor.shape[: -len(own)] != leading:
            tensor = tensor.expand(*leading, *own)
        return tensor if len(leading) == 1 else tensor.reshape(networks, *own)

    hidden_bias, observed_bias = by_network(bias, sum(blocks)).unsqueeze(1).split(blocks, 2)
    hidden_rows, observed_rows = by_network(weight, *weight.shape[-2:]).split(blocks, 1)
    recurrent, sensing = hidden_rows.split(blocks, 2)
    readout, lateral = observed_rows.split(blocks, 2)
    activity = by_network(activity.flatten(-3, -2), paths.shape[-1] * steps, observed)

    predicted = torch.baddbmm(observed_bias, activity, lateral.mT)
    predicted = predicted.view(*paths.shape, steps, observed).mul_(paths.reach)
    if ratio:  # ½‖moves‖² − ½‖residual‖², in the form of eq. 4, which does not cancel
        rows = predicted.view(sequences, 1, steps * observed)
        dots = rows.bmm(moves.expand_as(predicted).reshape_as(rows).mT)
        common = dots.sub_(rows.bmm(rows.mT), alpha=0.5).view(paths.shape)
    residual = torch.sub(moves, predicted, out=predicted)
    if not ratio:  # `square` would allocate a copy, and one norm over it all would lose digits
        common = torch.linalg.vector_norm(residual, dim=-1).square_().sum(-1).mul_(-0.5)

    drive = _narrow_product(activity, sensing.mT).add_(hidden_bias)
    evidence = _narrow_product(residual.view(activity.shape), readout)
    recursion = Recursion(
        paths.start,
        drive.reshape(sequences, steps, hidden),
        evidence.reshape(sequences, steps, hidden),
        recurrent,
        readout.mT.bmm(readout),
        *paths[-5:],
    )
    return Coupling(recursion, residual, common)


def _narrow_product(rows: Tensor, matrix: Tensor) -> Tensor:
    # MKL is up to four times faster with a very narrow operand on the left.
    return matrix.mT.bmm(rows.mT).mT if matrix.shape[2] < 8 else rows.bmm(matrix)


def _rows(tensor: Tensor, shape: tuple[int, ...], own: int) -> Tensor:
    """One row a sequence, or fewer rows that repeat. The last `own` dimensions are a row's."""
    if tensor.ndim == own + 1:
        return tensor
    rest = tensor.shape[tensor.ndim - own :]
    return tensor.expand(*shape, *rest).reshape(math.prod(shape), *rest)
