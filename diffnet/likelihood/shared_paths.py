"""Eq. 8 as one matrix product, for networks that all have the same hidden paths.

Write a step's noise as ε = (r − reach · A φ) / σ, where r is the step less its leak, A = (b, V)
holds a network's observed bias and readout, and φ = (1, sigmoid(H)). Then

    log w = −½ Σ ‖r / σ‖² + ⟨A / σ², Σ reach · r φᵀ⟩ − ½ ⟨Aᵀ A / σ², Σ reach² · φ φᵀ⟩

The sums over time know nothing of the network, so they are found once for each path. The paths do
not depend on anything that is learned, and so plain autograd gives eq. 15.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from diffnet.dynamics import Dynamics
from diffnet.initial import FixedStart
from diffnet.kernels import keyed_noise
from diffnet.likelihood import frames, start
from diffnet.likelihood.operands import Operands, Options, check_operands, shape_of
from diffnet.steps import Sequences, Step, integrate, unchecked
from seqbatch.checks import may_wait
from seqbatch.chunks import chunk_elements
from seqbatch.linear import project
from seqbatch.precision import widest

_FEWEST_NETWORKS = 8  # for fewer, the general kernel is faster
_MOST_CANCELLATION = 50  # which leaves log w five digits in float32


def has_fixed_paths(net: Dynamics) -> bool:
    """Whether the network is built as a frozen clock is, whatever its weights."""
    is_fixed = not net.learns_hidden_drift and isinstance(net.hidden_start, FixedStart)
    return is_fixed and not (net.lateral or net.hidden_leak)


def shares_paths(net: Dynamics) -> bool:
    """Whether there are many networks, whose hidden nodes have one bias and no input."""
    many = math.prod(net.batch_shape) >= _FEWEST_NETWORKS
    if not (many and has_fixed_paths(net) and may_wait(net.bias)):
        return False
    bias = net.bias.detach().flatten(0, -2)[:, : net.hidden]
    return not ((bias != bias[:1]).any() | net.weight.detach()[..., : net.hidden, :].any())


def applies(net: Dynamics, o: Operands, options: Options) -> bool:
    """The networks must also be given the same sequences, and the same noise for them."""
    ranks = (o.x, 3), (o.lengths, 1), (o.times, 2), (o.keys, 1)
    return (
        o.keys is not None
        and all(tensor is None or tensor.ndim <= rank for tensor, rank in ranks)
        and not (o.times is not None and o.times.requires_grad)  # which `estimate` refuses
        and o.x.shape[0] > 0
        and o.x.shape[1] > 1
        and options.threshold is None
        and shares_paths(net)
    )


def log_density(o: Operands, options: Options) -> Tensor:
    """The value that `estimate` gives, with NaN for a malformed sequence."""
    check_operands(o, options)
    data = unchecked(o.x, o.lengths, o.times, options.dt).cleared()
    step = integrate(data.intervals, options.leak)
    value = _log_mean_weight(o, options.paths, data, step).T.reshape(shape_of(o))
    value = value + frames.log_normaliser(o, data, step)
    if o.observed_mean is not None:
        value = value + start.log_prob(o, data)
    return value.where(data.well_formed() & value.isfinite(), torch.nan)


def _log_mean_weight(o: Operands, paths: int, data: Sequences, step: Step) -> Tensor:
    """Of the w above, `(batch, networks)`."""
    assert o.keys is not None
    batch, hidden = len(o.x), len(o.hidden_mean)
    reach = data.masked(step.gain / step.spread).expand(batch, -1, -1)
    bias, readout = o.bias[..., hidden:], o.weight[..., hidden:, :hidden]
    precision = (-2 * o.log_dispersion).exp().expand_as(bias).flatten(0, -2)

    # The three terms cancel, so first take out the level that the networks have in common.
    centre = bias.detach().flatten(0, -2).nan_to_num(0, 0, 0).mean(0)
    moves = data.masked((data.x[:, 1:] - step.decay * data.x[:, :-1]) / step.spread)
    moves = moves - reach * centre
    levels = torch.cat([(bias - centre)[..., None], readout], -1).flatten(0, -3)
    dtype = _enough_digits(moves, precision)
    moves, levels, precision = (tensor.to(dtype) for tensor in (moves, levels, precision))
    weighted = levels * precision[..., None]
    coefficients = torch.cat([weighted.mT, levels.mT @ weighted / -2], 2).flatten(1).T.contiguous()

    first = start.states(o, paths, data, (batch,)).expand(batch, paths, -1)
    each = o.keys.expand(batch), first, data.intervals.expand(batch, -1, -1), reach, moves
    largest = paths * max((1 + hidden) * max(*moves.shape[1:], 1 + hidden), len(levels) // 16)
    size, parts = max(1, chunk_elements(o.x.device) // largest), []
    for *chunk, own_moves in zip(*(tensor.split(size) for tensor in each), strict=True):
        phi = _regressors(o, *chunk).to(dtype)
        cross = (phi.flatten(1, 2) @ own_moves).unflatten(1, phi.shape[1:3])
        sums = torch.cat([cross, phi @ phi.mT], 3).flatten(2)
        parts.append(_log_mean_exp(project(sums, coefficients)))
    return (torch.cat(parts) - moves.square().sum(1) @ precision.T / 2).to(o.x.dtype)


def _enough_digits(moves: Tensor, precision: Tensor) -> torch.dtype:
    """The terms are larger than log w by the mean of ‖r / σ‖², and lose as many of its digits.

    A GPU always gets its widest type, for its float32 products may be set to keep only ten bits.
    """
    sizes = moves.detach().square().mean(1) * precision.detach().amax(0)
    if moves.is_cpu and sizes.mean(1).max() < _MOST_CANCELLATION:
        return moves.dtype
    return widest(moves.device)


@torch.no_grad()
def _regressors(
    o: Operands, keys: Tensor, first: Tensor, intervals: Tensor, reach: Tensor
) -> Tensor:
    """reach · φ along the paths of eq. 7, `(batch, paths, 1 + hidden, steps)`.

    With no weights, a path is its start, plus bias · time, plus dispersion · Brownian motion.
    """
    (batch, paths, hidden), steps = first.shape, intervals.shape[1]
    noise = keyed_noise(o.seed, keys, 0, steps - 1, paths * o.hidden_dispersion.shape[1])
    motion = (noise.to(first.dtype) * intervals[:, :-1].sqrt()).cumsum(1)
    motion = pad(motion.mT, (1, 0)).view(batch, paths, -1, steps)
    elapsed = pad(intervals[:, :-1].cumsum(1).mT, (1, 0))[:, None]

    # A first node that is always fully on gives the 1 of φ.
    first = pad(first, (1, 0), value=math.inf)
    bias = pad(o.bias.flatten(0, -2)[0, :hidden], (1, 0))
    states = first[..., None] + bias[:, None] * elapsed
    for source, column in enumerate(pad(o.hidden_dispersion.T, (1, 0))):
        states.addcmul_(column[:, None], motion[:, :, source, None])
    # The clamp keeps products from being subnormal numbers, which are slow.
    return states.clamp_(min=-40).sigmoid_().mul_(reach.mT[:, None])


def _log_mean_exp(log_weights: Tensor) -> Tensor:
    """Over the paths. Weights are at least e⁻⁵⁰ of the best, so that none is subnormal."""
    peak = log_weights.detach().amax(1)
    return peak + (log_weights - peak[:, None]).clamp(min=-50).exp().mean(1).log()
