"""The operators under `torch.func.vmap`: the mapped dimension becomes one more of networks.

Each index gets the paths that it would get alone from the same seed. With
`randomness="different"` it gets paths of its own.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from diffnet.kernels.arguments import Shape
from diffnet.likelihood.operands import Operands, Options, shape_of, sum_places
from diffnet.noise import keys_for
from seqbatch.kernels.autograd import mapped_first

Dims = Sequence[int | None]  # of each operand, the dimension that is mapped, if any

# How many of an operand's last dimensions are its own. The others broadcast.
_SEQUENCES = {"x": 3, "lengths": 1, "times": 2, "keys": 1}
_NETWORKS = {
    "bias": 1, "weight": 2, "log_dispersion": 1, "hidden_mean": 1, "hidden_log_scale": 1,
    "coupling": 2, "observed_mean": 1, "observed_log_scale": 1,
}  # fmt: skip
_KEY_STRIDE = 0x1E3779B97F4A7C15  # large and odd, so that no two indices come to share a key


def estimate(info: Any, o: Operands, dims: Dims, options: Options) -> Any:
    """It saves nothing, because the gradient needs each index to have networks of its own."""
    options = options._replace(save=False)
    calls = _calls(info, o, dims, of_networks=False, of_x=False)
    values, weights, saved = zip(
        *(torch.ops.diffnet.estimate.default(*call, *options) for call in calls), strict=True
    )
    rows = torch.cat(weights).unflatten(0, (info.batch_size, -1))
    return (torch.cat(values), rows, saved[0]), (0, 0, None)


def gradient(
    info: Any, o: Operands, dims: Dims, options: Options, upstream: Tensor, of_x: bool
) -> Any:
    options, sums, frames = options._replace(save=True), [], []
    calls = _calls(info, o, dims, of_networks=True, of_x=of_x)
    for call, up in zip(calls, upstream.chunk(len(calls)), strict=True):
        _, *kept = torch.ops.diffnet.estimate.default(*call, *options)
        flat, of_frames = torch.ops.diffnet.gradient.default(*call, *options, up, of_x, *kept)
        sums.append(torch.cat([p.within(flat).flatten(1) for p in sum_places(call).values()], 1))
        frames.append(of_frames)
    if not of_x:
        return (torch.cat(sums), frames[0]), (0, None)
    shape = mapped_first(o.x, dims[0], info.batch_size).shape
    return (torch.cat(sums), torch.cat(frames).view(shape)), (0, 0)


def _calls(info: Any, o: Operands, dims: Dims, of_networks: bool, of_x: bool) -> list[Operands]:
    """One call for all the indices. If a tensor that all networks share is mapped, one for each.

    What has a gradient for each index must be repeated for each, even if it is not mapped.
    """
    size, pairs = info.batch_size, zip(o._asdict().items(), dims, strict=True)
    mapped = {name: t.movedim(dim, 0) for (name, t), dim in pairs if dim is not None}
    one = o._replace(**{name: tensor[0] for name, tensor in mapped.items()})
    shape = shape_of(one)

    # Keys are always spelt out, for their default counts the networks.
    keys = keys_for(None, shape, o.x.device).view(shape) if one.keys is None else one.keys.long()
    keys = mapped["keys"].long() if "keys" in mapped else mapped_first(keys, None, size)
    if info.randomness == "different":
        keys = (keys.movedim(0, -1) + _KEY_STRIDE * torch.arange(size).to(keys)).movedim(-1, 0)
    mapped["keys"] = keys

    ranks = _SEQUENCES | {name: _NETWORKS[name] for name in sum_places(one) if name in _NETWORKS}
    repeated = ["x"] * of_x
    if of_networks or mapped.keys() & _NETWORKS.keys():
        repeated += [name for name in ranks if name in _NETWORKS]
    mapped = {name: mapped_first(getattr(one, name), None, size) for name in repeated} | mapped
    whole = {name: _aligned(t, ranks[name], shape) for name, t in mapped.items() if name in ranks}
    if "bias" in whole:  # a dispersion is now one for each network, even if they share it
        whole["log_dispersion"] = whole["log_dispersion"].expand(*whole["bias"].shape[:-1], -1)
    if not (shared := mapped.keys() - ranks.keys()):
        return [one._replace(**whole)]
    return [
        one._replace(**{name: t[i : i + 1] for name, t in whole.items()})._replace(
            **{name: mapped[name][i] for name in shared}
        )
        for i in range(size)
    ]


def _aligned(tensor: Tensor, rank: int, shape: Shape) -> Tensor:
    """With its first dimension in front of all the leading ones of a value of this `shape`."""
    return tensor[(slice(None), *[None] * (len(shape) + rank - tensor.ndim))]
