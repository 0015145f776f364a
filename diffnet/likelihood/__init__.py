"""The likelihood of observed sequences, eq. 8, and its gradient, eq. 15, of a network.

`diffnet.equations` has their literal form. Here `stages` computes them on any device, `cpu` in
two Numba kernels, and `cuda` in a few Triton kernels. `shared_paths` is for frozen clocks.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from diffnet.dynamics import Dynamics
from diffnet.initial import LearnedStart
from diffnet.likelihood import shared_paths
from diffnet.likelihood.operands import Operands, Options
from diffnet.likelihood.operator import estimate
from diffnet.noise import Draw, draw_seed
from diffnet.steps import as_tensors, moved
from seqbatch.checks import may_wait

_RATIO_AND_DISPERSION = (
    "log_likelihood is a ratio to a driftless network, which grows without bound as the "
    "dispersion falls: learn the dispersion from log_prob"
)
_LOW_RANK = (
    "eq. 15 gives no gradient for observations that drive hidden nodes whose dispersion has low "
    "rank: detach x, or leave weight[:hidden, hidden:] at zero"
)


def log_density(
    net: Dynamics, x: Tensor, lengths: Tensor | None, times: Tensor | None, draw: Draw
) -> Tensor:
    """Eq. 8 with w as the Gaussian density of the steps, and of a learned first frame."""
    o, options = operands_of(net, x, lengths, times, draw)
    if shared_paths.applies(net, o, options):
        with net.full_precision():
            return _checked(net, o, options, shared_paths.log_density(o, options))
    return checked_estimate(net, o, options)[0]


def checked_estimate(net: Dynamics, o: Operands, options: Options) -> tuple[Tensor, Tensor]:
    """The value and the weights of the paths."""
    value, weights = estimate(o, options)
    return _checked(net, o, options, value), weights


def _checked(net: Dynamics, o: Operands, options: Options, value: Tensor) -> Tensor:
    """A malformed sequence scores NaN, so that one wait checks all the input."""
    if may_wait(value) and np.isnan(value.numpy(force=True)).any():
        net.sequences(o.x, o.lengths, o.times)
        if options.undriven and o.weight[..., : net.hidden, net.hidden :].any():
            raise ValueError(_LOW_RANK)
    return value


def operands_of(
    net: Dynamics, x: Tensor, lengths: Tensor | None, times: Tensor | None, draw: Draw,
    ratio: bool = False,
) -> tuple[Operands, Options]:  # fmt: skip
    """With `ratio`, w is eq. 9. Only shapes are checked here."""
    x, lengths, times = as_tensors(net.cast(x), lengths, times)
    start: Any = net.hidden_start
    first: Any = net.observed_start
    log_dispersion = net.log_dispersion
    if ratio and log_dispersion.requires_grad:
        log_dispersion = _RefuseGradient.apply(log_dispersion, _RATIO_AND_DISPERSION)
    if times is not None and times.requires_grad:
        times = _RefuseGradient.apply(times, "eq. 15 gives no gradient for times: detach them")
    learned, scored = isinstance(start, LearnedStart), isinstance(first, LearnedStart) and not ratio
    tensors: list[Any] = [x.contiguous(), net.bias, net.weight, log_dispersion, start.mean]
    tensors += (start.log_scale, start.coupling) if learned else (None, None)
    tensors += (first.mean, first.log_scale) if scored else (None, None)
    tensors += None if learned else start.spread, net.hidden_dispersion, net.hidden_whitening
    keys = None if draw.keys is None else moved(torch.atleast_1d(draw.keys), x.device)
    if keys is None and x.ndim == 3 and shared_paths.has_fixed_paths(net):
        keys = torch.arange(len(x), device=x.device)
    o = Operands._make([*tensors, lengths, times, keys, draw_seed(draw.generator, x.device)])
    tracked = torch.is_grad_enabled()
    return o, Options(
        dt=float(net.dt),
        leak=float(net.leak),
        hidden_leak=float(net.hidden_leak),
        paths=draw.paths,
        lateral=net.lateral,
        diagonal=net.noise_type == "diagonal",
        ratio=ratio,
        undriven=tracked and x.requires_grad and not net.learns_hidden_drift,
        threshold=None if draw.resampling is None else draw.resampling.threshold,
        guided=draw.resampling is not None and draw.resampling.guided,
        save=tracked and any(t is not None and t.requires_grad for t in o),
    )


class _RefuseGradient(torch.autograd.Function):
    """Passes a tensor on, and raises an error only if its own gradient is asked for."""

    generate_vmap_rule = True

    @staticmethod
    def forward(tensor: Tensor, reason: str) -> Tensor:
        return tensor.view_as(tensor)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, str], _: Tensor) -> None:
        ctx.reason = inputs[1]

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> Tensor:
        raise RuntimeError(ctx.reason)
