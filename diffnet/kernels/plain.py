"""The kernels in plain torch: their definition, and the path for devices that have none."""

import math

import torch
from torch import Tensor

from diffnet.kernels import (
    Recursion,
    Regression,
    Residuals,
    Rollout,
    keyed_noise,
    plain_filter,
    plain_noise,
)
from diffnet.kernels.arguments import Products, by_sequence, repeated
from seqbatch import frame_mask

run_filter, fill_noise = plain_filter.run, plain_noise.fill


def residuals(r: Regression, ratio: bool) -> Residuals:
    """With `ratio`, `common` is eq. 4's μ·ΔO − ½‖μ‖² Δt, and otherwise −½‖residual‖²."""
    x, hidden = r.x[r.x_rows], r.bias.shape[1] - r.x.shape[3]
    before, after = x[:, :, :-1].flatten(1, 2), x[:, :, 1:].flatten(1, 2)
    decay, inverse_spread, reach = _by_network(r, repeated(r.steps, len(x) * x.shape[1])).split(
        1, 2
    )
    drift = torch.baddbmm(r.bias[:, None], before.sigmoid(), r.weight[..., hidden:].mT)
    scale = r.inverse_dispersion[:, None]
    predicted = reach * drift[..., hidden:] * scale
    residual = (after - decay * before) * inverse_spread * scale - predicted
    common = predicted * (residual + predicted / 2) if ratio else -residual.square() / 2
    evidence = residual * scale @ r.weight[:, hidden:, :hidden]
    fields = residual, drift[..., :hidden], evidence, common.sum(2)
    return Residuals(*(f.unflatten(1, (x.shape[1], x.shape[2] - 1)).flatten(0, 1) for f in fields))


def products(
    r: Regression, residual: Tensor, z: Tensor, inner: Tensor, upstream: Tensor
) -> Products:
    """From E[z] and the hidden nodes' E[dI], each `(M, S, H)`, and `upstream`, `(M, 1, 1)`."""
    reach, hidden = repeated(r.steps, len(z))[..., 2:], z.shape[2]
    rows = residual, z, inner, reach, upstream.expand_as(reach)
    residual, z, inner, reach, up = (_by_network(r, tensor) for tensor in rows)
    scale = r.inverse_dispersion[:, None]
    noise = residual - reach * z @ r.weight[:, hidden:, :hidden].mT * scale
    innovations = up * torch.cat([inner, reach * noise * scale], 2)
    activity = r.x[:, :, :-1].flatten(1, 2).sigmoid()[r.x_rows]
    sums = innovations.mT @ torch.cat([torch.ones_like(reach), z, activity], 2)
    return Products(sums, (up * noise.square()).sum(1), innovations)


def _by_network(r: Regression, steps: Tensor) -> Tensor:
    """`(M, S, any)` as `(N, batch · S, any)`."""
    return steps.unflatten(0, (len(r.bias), r.x.shape[1])).flatten(1, 2)


def draw_noise(r: Recursion, paths: int) -> Tensor:
    """The noise that a kernel would draw, `(M, S, paths, K)`."""
    steps, sources = r.drive.shape[1], r.dispersion.shape[1]
    noise = keyed_noise(r.seed, r.keys, 0, steps, paths * sources)
    return noise.unflatten(-1, (paths, sources)).to(r.drive.dtype)


def hidden_paths(r: Recursion, noise: Tensor) -> Tensor:
    """Eq. 7: the hidden nodes, with the observed ones held to the data. `(M, S + 1, paths, H)`."""
    decay, gain, spread, _ = r.each(r.steps)[..., None, None].unbind(2)
    recurrent = by_sequence(r.recurrent, len(r.keys))
    states = [r.each(r.start).expand(-1, noise.shape[2], -1)]
    for t in range(noise.shape[1]):
        drift = r.drive[:, t, None] + states[t].sigmoid() @ recurrent.mT
        shock = noise[:, t] @ r.dispersion.mT
        states.append(decay[:, t] * states[t] + gain[:, t] * drift + spread[:, t] * shock)
    return torch.stack(states, dim=1)


def weigh_paths(r: Recursion, noise: Tensor) -> Rollout:
    """Eqs. 8 and 9, and the moments that eq. 15 needs, on given noise."""
    _, steps, paths, _ = noise.shape
    _, gain, spread, reach = r.each(r.steps).unbind(2)
    counts = r.each(r.counts)
    z = hidden_paths(r, noise)[:, :-1].sigmoid() * frame_mask(counts, steps)[..., None, None]
    reached = z * reach[..., None, None]
    pushed = noise * (gain / spread * frame_mask(counts - 1, steps))[..., None, None]

    curvature = by_sequence(r.curvature, len(r.keys))[:, None]
    log_weights = (reached * (r.evidence[:, :, None] - reached @ curvature / 2)).sum((1, 3))
    weights = log_weights.softmax(-1)
    return Rollout(
        log_weights.logsumexp(-1) - math.log(paths),
        weights,
        torch.einsum("mp,msph->msh", weights, z),
        torch.einsum("mp,mspi,mspj->mij", weights, reached, reached),
        torch.einsum("mp,mspk->msk", weights, pushed),
        torch.einsum("mp,mspk,msph->mkh", weights, pushed, z),
    )
