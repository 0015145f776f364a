"""What the initial distribution adds to eqs. 8 and 15. States are `(..., batch, paths, nodes)`."""

import math

from torch import Tensor

from diffnet.kernels.arguments import Shape
from diffnet.likelihood.operands import Operands
from diffnet.noise import Noise, keys_for
from diffnet.steps import Sequences


def states(o: Operands, paths: int, data: Sequences, shape: Shape) -> Tensor:
    """The first hidden states, as `Recursion` takes them."""
    mean = o.hidden_mean[..., None, None, :]
    if o.coupling is not None:
        mean = mean + data.first_frames() @ o.coupling.mT.unsqueeze(-3)
    if o.hidden_log_scale is not None:
        scale = o.hidden_log_scale.exp()[..., None, None, :]
        return (mean + scale * _noise(o, paths, shape, mean.shape[-1])).flatten(0, -3)
    if o.hidden_spread is None or not o.hidden_spread.numel():
        return mean
    noise = _noise(o, paths, shape, o.hidden_spread.shape[1])
    return (mean + noise @ o.hidden_spread.mT).flatten(0, -3)


def log_prob(o: Operands, data: Sequences) -> Tensor:
    """Of the first frame, for a network that scores it."""
    assert o.observed_mean is not None
    assert o.observed_log_scale is not None
    squares = _standardised(data, o.observed_mean, o.observed_log_scale).square()
    terms = (squares + math.log(math.tau)) / 2 + o.observed_log_scale[..., None, None, :]
    return -terms.sum((-2, -1)) * data.begun()


def gradient(
    o: Operands, data: Sequences, upstream: Tensor, weights: Tensor
) -> tuple[list[Tensor], Tensor]:
    """Eq. 15 for those of the starts' parameters that exist, and for the first frame."""
    up, first = (upstream * data.begun())[..., None, None], data.first_frames()
    fields, of_first = [], first.new_zeros(())

    def of_gaussian(noise: Tensor, shares: Tensor, log_scale: Tensor) -> Tensor:
        of_mean = (shares * noise).sum(-2, keepdim=True) / log_scale.exp()[..., None, None, :]
        for terms in of_mean, shares * (noise.square() - 1):
            fields.append(terms.sum((-3, -2)).sum_to_size(log_scale.shape))
        return of_mean

    if o.hidden_log_scale is not None:
        paths, shape = weights.shape[1], upstream.shape
        noise = _noise(o, paths, shape, o.hidden_mean.shape[-1])
        of_mean = of_gaussian(noise, up * weights.view(*shape, paths, 1), o.hidden_log_scale)
        if o.coupling is not None:
            fields.append((of_mean[..., 0, :].mT @ first[..., 0, :]).sum_to_size(o.coupling.shape))
            of_first = of_first + of_mean @ o.coupling.unsqueeze(-3)
    if o.observed_mean is not None and o.observed_log_scale is not None:
        noise = _standardised(data, o.observed_mean, o.observed_log_scale)
        of_first = of_first - of_gaussian(noise, up, o.observed_log_scale)
    return fields, of_first


def _noise(o: Operands, paths: int, shape: Shape, sources: int) -> Tensor:
    keys = keys_for(o.keys, shape, o.x.device)
    return Noise(shape, paths, o.seed, keys, o.x.dtype).of_start(sources)


def _standardised(data: Sequences, mean: Tensor, log_scale: Tensor) -> Tensor:
    return (data.first_frames() - mean[..., None, None, :]) / log_scale.exp()[..., None, None, :]
