"""Paths of straight segments, `(paths, nodes, features)`, measured by arc length."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from seqbatch.resampling import interpolate, locate


def step_lengths(nodes: Tensor) -> Tensor:
    return nodes.diff(dim=1).norm(dim=2)


def points_along(nodes: Tensor, path: Tensor, fraction: Tensor) -> Tensor:
    """For each entry of `path`, the point at that `fraction` of that path's length."""
    travelled = _travelled(nodes)[path]
    before, after, share = locate(travelled, fraction[:, None] * travelled[:, -1:])
    return nodes[path, before[:, 0]].lerp(nodes[path, after[:, 0]], share)


def on_each(paths: int, fractions: Tensor) -> tuple[Tensor, Tensor]:
    """The `path` and `fraction` that ask for the same fractions of every path."""
    path = torch.arange(paths, device=fractions.device).repeat_interleave(len(fractions))
    return path, fractions.repeat(paths)


def even_fractions(segments: int, like: Tensor) -> Tensor:
    return torch.linspace(0, 1, segments + 1, dtype=like.dtype, device=like.device)


def respace(nodes: Tensor, segments: int) -> Tensor:
    """The same paths, with evenly spaced nodes."""
    fractions = even_fractions(segments, nodes)
    if nodes.shape[1] == 2:
        return nodes[:, :1].lerp(nodes[:, 1:], fractions[:, None])
    travelled = _travelled(nodes)
    return interpolate(nodes, travelled, fractions * travelled[:, -1:])


def lengthen(nodes: Tensor, size: int) -> Tensor:
    """The same paths with `size` nodes, by repeating the last."""
    return nodes[:, torch.arange(size).clamp_max(nodes.shape[1] - 1)]


def _travelled(nodes: Tensor) -> Tensor:
    return pad(step_lengths(nodes).cumsum(1), (1, 0))
