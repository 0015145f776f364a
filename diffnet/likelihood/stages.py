"""Eqs. 8 and 15 in plain torch: a regression on the frames, then a recursion over the paths."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from diffnet.kernels import Recursion, Regression, Residuals, plain
from diffnet.kernels.arguments import Shape, repeated
from diffnet.likelihood import frames, start
from diffnet.likelihood.operands import Estimate, Gradient, Operands, Options, shape_of
from diffnet.noise import Resampling, keys_for
from diffnet.particles.fused import filtered_rollout
from diffnet.steps import Sequences, Step, integrate, unchecked
from seqbatch.kernels import note_kernel


class Timing(NamedTuple):
    """What depends only on the lengths and the times."""

    step: Step  # of the observed nodes
    observed: Tensor  # `Regression.steps`
    hidden: Tensor  # `Recursion.steps`
    counts: Tensor  # `Recursion.counts`


class StepGradient(NamedTuple):
    """Eq. 15 without the starts."""

    sums: Tensor  # the first five of `sum_places`
    innovations: Tensor  # as in `Products`, if the gradient for the frames was asked for
    activity: Tensor  # as in `Gradient`


class Stages:
    """The definition, for operands of these shapes.

    Nearly all the work is in `estimate_steps` and `differentiate_steps`, which `cpu` fuses.
    """

    def __init__(self, o: Operands, options: Options) -> None:
        self.options, self.shape = options, shape_of(o)

    @staticmethod
    def saved_shapes(o: Operands) -> list[Shape]:
        (hidden, sources), steps = o.hidden_dispersion.shape, o.x.shape[-2] - 1
        moments = (steps, hidden), (hidden, hidden), (steps, sources), (sources, hidden)
        return [(math.prod(shape_of(o)), *own) for own in ((steps, o.x.shape[-1]), *moments)]

    def estimate(self, o: Operands) -> Estimate:
        options, data = self.options, unchecked(o.x, o.lengths, o.times, self.options.dt)
        timing = self.timing(data)
        value, weights, saved = self.estimate_steps(o, data, timing)
        if not options.ratio:
            value += frames.log_normaliser(o, data, timing.step)
        elif options.leak:
            value += frames.leak_log_ratio(o, data, timing.step)
        if o.observed_mean is not None:
            value += start.log_prob(o, data)
        if o.lengths is not None or o.times is not None or o.x.shape[-2] == 1:
            value = value.where(data.well_formed(), torch.nan)
        if options.undriven:
            sensing = o.weight[..., : len(o.hidden_dispersion), -o.x.shape[-1] :]
            value = value.masked_fill(sensing.any(), torch.nan)
        return Estimate(value.nan_to_num_(torch.nan, torch.nan, torch.nan), weights, saved)

    def gradient(
        self, o: Operands, upstream: Tensor, of_x: bool, weights: Tensor, saved: Sequence[Tensor]
    ) -> Gradient:
        data = unchecked(o.x, o.lengths, o.times, self.options.dt)
        timing = self.timing(data)
        sums, innovations, activity = self.differentiate_steps(
            o, data, timing, upstream, of_x, saved
        )
        if of_x:
            of_frames = frames.gradient(o, self.options, data, timing.step, innovations, upstream)
        else:
            of_frames = o.x.new_empty(0)
        if o.hidden_log_scale is not None or o.observed_mean is not None:
            of_start, of_first = start.gradient(o, data, upstream, weights)
            sums = torch.cat([sums, *(field.flatten() for field in of_start)])
            if of_x and of_first.ndim:
                of_frames[..., :1, :] += of_first.sum_to_size(of_frames[..., :1, :].shape)
        return Gradient(sums, of_frames, activity)

    def timing(self, data: Sequences) -> Timing:
        leak, hidden_leak = self.options.leak, self.options.hidden_leak
        step = integrate(data.intervals, leak)
        inner = step if hidden_leak == leak else integrate(data.intervals, hidden_leak)
        reach = step.gain / step.spread
        observed = data.masked(torch.cat([step.decay, 1 / step.spread, reach], -1))
        return Timing(
            step,
            _rows(observed, self.shape, 2),
            _rows(torch.cat([*inner, reach], -1), self.shape, 2),
            _rows(data.counts(), self.shape, 0),
        )

    def estimate_steps(self, o: Operands, data: Sequences, timing: Timing) -> Estimate:
        """Eq. 8, less the terms of log w that hold no ε."""
        options, (recursion, found) = self.options, self.recursion(o, data, timing)
        if found.residual.numel():  # no kernel is passed over for a batch with no steps
            note_kernel("torch")
        if options.threshold is None or not recursion.drive.numel():
            result = plain.weigh_paths(recursion, plain.draw_noise(recursion, options.paths))
        else:
            resampling = Resampling(options.threshold, options.guided)
            result = filtered_rollout(recursion, options.paths, resampling, options.save)
        value = (found.common.sum(1) + result.log_mean_weight).view(self.shape)
        saved = [t.contiguous() for t in (found.residual, *result[2:])] if options.save else []
        return Estimate(value, result.weights.contiguous(), saved)

    def differentiate_steps(
        self, o: Operands, data: Sequences, timing: Timing, upstream: Tensor, of_x: bool,
        saved: Sequence[Tensor],
    ) -> StepGradient:  # fmt: skip
        """By eq. 11, ∇ log L sums each step's innovation dI times 1 for b, and sigmoid(X) for W.

        So eq. 15 needs only weighted moments of the paths.
        """
        residual, z, z_square, noise, noise_z = saved
        r, up = self._regression(o, data, timing), upstream.reshape(-1, 1, 1)
        shape, hidden = self.shape, z.shape[2]

        def by_network(tensor: Tensor) -> Tensor:
            return tensor.unflatten(0, (len(r.bias), shape[-1]))

        sums, squares, innovations = plain.products(r, residual, z, noise @ o.hidden_whitening, up)
        # Those are products of means. Where both factors vary over the paths, add their covariance.
        activity = z * (up * repeated(r.steps[..., 2:], len(up)).square())
        z_square = by_network(up * z_square).sum(1)
        covariance = z_square - by_network(activity).flatten(1, 2).mT @ by_network(z).flatten(1, 2)
        readout = _readout(r)
        squares += (readout * (scatter := readout @ covariance)).sum(-1)
        of_bias, of_weight = sums[..., 0], sums[..., 1:]
        of_weight[:, hidden:, :hidden] -= scatter * r.inverse_dispersion[..., None]
        of_weight[:, :hidden, :hidden] = o.hidden_whitening.mT @ by_network(up * noise_z).sum(1)
        if not self.options.lateral:
            of_weight[:, hidden:, hidden:] = 0
        of_dispersion = squares - (upstream * data.counts()).sum(-1).view(-1, 1)
        fields = [
            each.view(shape[:-1] + each.shape[1:]).sum_to_size(o.bias.shape[:-1] + each.shape[1:])
            for each in (of_bias, of_weight, of_dispersion, squares, z_square)
        ]
        return StepGradient(torch.cat([each.flatten() for each in fields]), innovations, activity)

    def recursion(
        self, o: Operands, data: Sequences, timing: Timing
    ) -> tuple[Recursion, Residuals]:
        regression, hidden = self._regression(o, data, timing), len(o.hidden_dispersion)
        found, readout = plain.residuals(regression, self.options.ratio), _readout(regression)
        recursion = Recursion(
            start.states(o, self.options.paths, data, self.shape),
            found.drive,
            found.evidence,
            regression.weight[:, :hidden, :hidden],
            readout.mT @ readout,
            o.hidden_dispersion,
            timing.hidden,
            timing.counts,
            o.seed,
            keys_for(o.keys, self.shape, o.x.device),
        )
        return recursion, found

    def _regression(self, o: Operands, data: Sequences, timing: Timing) -> Regression:
        x, leading = data.cleared().x, self.shape[:-1]
        return Regression(
            _flat(x, x.shape[:-3], 3),
            row_numbers(x.shape[:-3], leading, x.device),
            _flat(o.bias, leading, 1),
            _flat(frames.connections(o, self.options), leading, 2),
            _flat((-o.log_dispersion).exp(), leading, 1),
            timing.observed,
        )


def row_numbers(own: Shape, leading: Shape, device: torch.device) -> Tensor:
    """Which of its rows an operand of leading shape `own` gives to each index of `leading`."""
    return _flat(torch.arange(math.prod(own), device=device).view(own), leading, 0)


def _readout(r: Regression) -> Tensor:
    """In units of σ."""
    observed = r.x.shape[3]
    return r.weight[:, -observed:, :-observed] * r.inverse_dispersion[..., None]


def _flat(tensor: Tensor, shape: Shape, own: int) -> Tensor:
    """One row for each index of `shape`. The last `own` dimensions are a row's."""
    rest = tensor.shape[tensor.ndim - own :]
    if len(shape) == 1 and tensor.shape == (*shape, *rest):
        return tensor.contiguous()
    return tensor.expand((*shape, *rest)).reshape(math.prod(shape), *rest).contiguous()


def _rows(tensor: Tensor, shape: Shape, own: int) -> Tensor:
    """One row a sequence, or fewer rows that repeat."""
    return tensor if tensor.ndim == own + 1 else _flat(tensor, shape, own)
