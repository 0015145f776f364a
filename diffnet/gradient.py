"""Eq. 15 from the weighted moments of the hidden paths, which were never stored."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from diffnet.kernels import Rollout


class Gradient(NamedTuple):
    """For each field of a `Regression`, before any broadcast dimensions are summed."""

    bias: Tensor
    weight: Tensor
    activity: Tensor | None
    moves: Tensor | None


def weighted_gradient(
    weight: Tensor,
    activity: Tensor,
    residual: Tensor,
    reach: Tensor,
    whitening: Tensor,
    moments: Rollout,
    upstream: Tensor,
    of_data: bool,
) -> Gradient:
    """Σ upstream · Σ softmax(log w) ∇ log L(H, O), with the paths and their weights held still.

    By eq. 11, ∇ log L sums each step's innovation dI, the noise that it needed, times the drift's
    derivative: 1 for b, and sigmoid(X) for W. So the weighted sum needs only E[dI] and E[dI zᵀ].
    `upstream` is `(..., batch, 1, 1)`.
    """
    *leading, batch, steps, observed = residual.shape
    networks, (sources, hidden) = math.prod(leading), whitening.shape
    nodes, rows = hidden + observed, batch * steps

    def flat(tensor: Tensor) -> Tensor:
        """`(..., batch, steps, any)` as `(networks, rows, any)`."""
        return tensor.expand(*residual.shape[:-1], -1).reshape(networks, rows, tensor.shape[-1])

    def summed(moment: Tensor) -> Tensor:
        return (upstream.reshape(-1, 1, 1) * moment).unflatten(0, (networks, batch)).sum(1)

    weight = weight.expand(*leading, nodes, nodes).reshape(networks, nodes, nodes)
    readout = weight[:, hidden:, :hidden]
    z, activity = moments.activity.view(networks, rows, hidden), flat(activity)
    scale = upstream * reach

    # E[dI] of the observed nodes is reach · (residual − reach · readout E[z]).
    own = flat(scale * residual)
    own_by_z = z.mT.bmm(own).baddbmm_(summed(moments.activity_square), readout.mT, alpha=-1).mT
    own.baddbmm_(z * flat(scale * reach), readout.mT, alpha=-1)
    # That of the hidden nodes is gain / spread · E[ε], whitened by their dispersion.
    inner = (moments.noise * upstream.reshape(-1, 1, 1)).view(networks, rows, sources) @ whitening
    inner_by_z = whitening.mT @ summed(moments.noise_activity)

    of_bias = torch.cat([inner.sum(1), own.sum(1)], 1).view(*leading, nodes)
    by_z = torch.cat([inner_by_z, own_by_z], 1)
    by_activity = torch.cat([inner.mT.bmm(activity), own.mT.bmm(activity)], 1)
    of_weight = torch.cat([by_z, by_activity], 2).view(*leading, nodes, nodes)
    if not of_data:
        return Gradient(of_bias, of_weight, None, None)
    of_activity = own.bmm(weight[:, hidden:, hidden:]).baddbmm_(inner, weight[:, :hidden, hidden:])
    of_moves = own.view_as(residual) / -reach.where(reach > 0, 1)
    return Gradient(of_bias, of_weight, of_activity.view_as(residual), of_moves)
