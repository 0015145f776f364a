"""Eqs. 8 and 15 on any device: a regression on the frames, then a recursion over the paths."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from diffnet.kernels import Recursion, Regression, Residuals, products, residuals, rollout
from diffnet.kernels.arguments import Shape, repeated
from diffnet.likelihood import start
from diffnet.likelihood.operands import Estimate, Gradient, Operands, Options, shape_of
from diffnet.noise import Resampling, keys_for
from diffnet.particles.fused import filtered_rollout
from diffnet.steps import Sequences, Step, integrate, padded


class Stages:
    def __init__(self, _: Operands, options: Options) -> None:
        self.estimate = partial(estimate, options)
        self.gradient = partial(gradient, options)

    @staticmethod
    def saved_shapes(o: Operands) -> list[Shape]:
        (hidden, sources), steps = o.hidden_dispersion.shape, o.x.shape[-2] - 1
        moments = (steps, hidden), (hidden, hidden), (steps, sources), (sources, hidden)
        return [(math.prod(shape_of(o)), *own) for own in ((steps, o.x.shape[-1]), *moments)]


def estimate(options: Options, o: Operands) -> Estimate:
    data, shape = padded(o.x, o.lengths, o.times, options.dt), shape_of(o)
    step = integrate(data.intervals, options.leak)
    recursion, found = recursion_of(o, options, data, step)
    if options.threshold is None or not recursion.drive.numel():
        result = rollout(recursion, options.paths, options.save)
    else:
        resampling = Resampling(options.threshold, options.guided)
        result = filtered_rollout(recursion, options.paths, resampling, options.save)
    value = (found.common.sum(1) + result.log_mean_weight).view(shape)
    if options.leak or not options.ratio:
        value += _constants(o, options, data, step)
    if o.observed_mean is not None:
        value += start.log_prob(o, data)
    sound = value.abs() < torch.inf
    if o.lengths is not None or o.times is not None or o.x.shape[-2] == 1:
        sound &= data.well_formed()
    if options.undriven:
        sound &= ~o.weight[..., : len(o.hidden_dispersion), -o.x.shape[-1] :].any()
    weights, *saved = (t.contiguous() for t in (result.weights, found.residual, *result[2:]))
    return Estimate(value.where(sound, torch.nan), weights, saved if options.save else [])


def recursion_of(
    o: Operands, options: Options, data: Sequences, step: Step
) -> tuple[Recursion, Residuals]:
    shape, hidden = shape_of(o), len(o.hidden_dispersion)
    regression = _regression_of(o, options, data, step, shape)
    found, readout = residuals(regression, options.ratio), _readout(regression)
    inner = (
        step
        if options.hidden_leak == options.leak
        else integrate(data.intervals, options.hidden_leak)
    )
    recursion = Recursion(
        start.states(o, options.paths, data, shape),
        found.drive,
        found.evidence,
        regression.weight[:, :hidden, :hidden],
        readout.mT @ readout,
        o.hidden_dispersion,
        _rows(torch.cat([*inner, step.gain / step.spread], -1), shape, 2),
        _rows(data.counts(), shape, 0),
        o.seed,
        keys_for(o.keys, shape, o.x.device),
    )
    return recursion, found


def gradient(
    options: Options, o: Operands, upstream: Tensor, of_x: bool, weights: Tensor,
    saved: Sequence[Tensor],
) -> Gradient:  # fmt: skip
    """By eq. 11, ∇ log L sums each step's innovation dI times 1 for b, and sigmoid(X) for W.

    So eq. 15 needs only weighted moments of the paths, which were never stored.
    """
    residual, z, z_square, noise, noise_z = saved
    data, shape, hidden = padded(o.x, o.lengths, o.times, options.dt), upstream.shape, z.shape[2]
    step = integrate(data.intervals, options.leak)
    r, up = _regression_of(o, options, data, step, shape), upstream.reshape(-1, 1, 1)

    def by_network(tensor: Tensor) -> Tensor:
        return tensor.unflatten(0, (len(r.bias), shape[-1]))

    sums, squares, innovations = products(r, residual, z, noise @ o.hidden_whitening, up, of_x)
    # Those are products of means. Where both factors vary over the paths, add their covariance.
    activity = z * (up * repeated(r.steps[..., 2:], len(up)).square())
    z_square = by_network(up * z_square).sum(1)
    covariance = z_square - by_network(activity).flatten(1, 2).mT @ by_network(z).flatten(1, 2)
    readout = _readout(r)
    squares += (readout * (scatter := readout @ covariance)).sum(-1)
    of_bias, of_weight = sums[..., 0], sums[..., 1:]
    of_weight[:, hidden:, :hidden] -= scatter * r.inverse_dispersion[..., None]
    of_weight[:, :hidden, :hidden] = o.hidden_whitening.mT @ by_network(up * noise_z).sum(1)
    if not options.lateral:
        of_weight[:, hidden:, hidden:] = 0
    of_dispersion = squares - (upstream * data.counts()).sum(-1).view(-1, 1)

    of_start, of_first = start.gradient(o, data, upstream, weights)
    fields = [
        field.view(shape[:-1] + field.shape[1:]).sum_to_size(o.bias.shape[:-1] + field.shape[1:])
        for field in (of_bias, of_weight, of_dispersion, squares, z_square)
    ]
    of_frames = o.x.new_empty(0)
    if of_x:
        of_frames = _frame_gradient(o, options, data, step, r, innovations, upstream)
        if of_first.ndim:
            of_frames[..., :1, :] += of_first.sum_to_size(of_frames[..., :1, :].shape)
    return Gradient(torch.cat([f.flatten() for f in fields + of_start]), of_frames, activity)


def _frame_gradient(
    o: Operands, options: Options, data: Sequences, step: Step, r: Regression, innovations: Tensor,
    upstream: Tensor,
) -> Tensor:  # fmt: skip
    """A frame ends one step, begins the next, and drives that one through its sigmoid."""
    (frames, observed), activity = o.x.shape[-2:], data.x[..., :-1, :].sigmoid()
    shape = *upstream.shape, frames - 1, observed
    of_activity = innovations @ r.weight[..., -observed:]
    of_after = innovations[..., -observed:].view(shape) / -step.gain
    of_before = of_activity.view(shape).mul_(activity * (1 - activity))
    of_before.addcmul_(of_after, step.decay, value=-1)
    if options.ratio:  # the reference network's own steps
        moves = data.masked(data.x.diff(dim=-2) / data.intervals)
        reference = (
            moves * (upstream[..., None] / (2 * o.log_dispersion[..., None, :]).exp())[..., None, :]
        )
        of_after, of_before = of_after + reference, of_before - reference
    result = torch.zeros_like(o.x)
    result[..., 1:, :] = of_after.sum_to_size(result[..., 1:, :].shape)
    result[..., :-1, :] += of_before.sum_to_size(result[..., 1:, :].shape)
    return result


def _regression_of(
    o: Operands, options: Options, data: Sequences, step: Step, shape: Shape
) -> Regression:
    hidden, leading, own, weight = len(o.hidden_dispersion), shape[:-1], data.x.shape[:-3], o.weight
    if not options.lateral:
        weight = weight.clone()
        weight[..., hidden:, hidden:] = 0
    steps = data.masked(torch.cat([step.decay, 1 / step.spread, step.gain / step.spread], -1))
    return Regression(
        _flat(data.x, own, 3),
        _flat(torch.arange(math.prod(own), device=o.x.device).view(own), leading, 0),
        _flat(o.bias, leading, 1),
        _flat(weight, leading, 2),
        _flat((-o.log_dispersion).exp(), leading, 1),
        _rows(steps, shape, 2),
    )


def _readout(r: Regression) -> Tensor:
    """In units of σ."""
    observed = r.x.shape[3]
    return r.weight[:, -observed:, :-observed] * r.inverse_dispersion[..., None]


def _constants(o: Operands, options: Options, data: Sequences, step: Step) -> Tensor:
    """The terms of log w that hold no ε."""
    log_sigma = o.log_dispersion[..., None, None, :]
    if not options.ratio:
        log_spread = (step.spread * math.sqrt(math.tau)).log()
        return -data.total(log_sigma.sum(-1, keepdim=True) + o.x.shape[-1] * log_spread)
    # The leak is part of the drift, so the reference network has none.
    before, after, root = data.x[..., :-1, :], data.x[..., 1:, :], data.intervals.sqrt()
    squares = ((after - before) / root) ** 2 - ((after - step.decay * before) / step.spread) ** 2
    return data.total(squares / (2 * log_sigma).exp() / 2 + (root / step.spread).log())


def _flat(tensor: Tensor, shape: Shape, own: int) -> Tensor:
    """One row for each index of `shape`. The last `own` dimensions are a row's."""
    rest = tensor.shape[tensor.ndim - own :]
    if len(shape) == 1 and tensor.shape == (*shape, *rest):
        return tensor.contiguous()
    return tensor.expand((*shape, *rest)).reshape(math.prod(shape), *rest).contiguous()


def _rows(tensor: Tensor, shape: Shape, own: int) -> Tensor:
    """One row a sequence, or fewer rows that repeat."""
    return tensor if tensor.ndim == own + 1 else _flat(tensor, shape, own)
