"""Points between, and beyond, pairs of points."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from manifold import paths
from manifold.checks import check_finite
from manifold.surface import Surface

Method = Callable[[Surface, Tensor, int], Tensor]
METHODS: dict[str, Method] = {
    "free_fall": paths.free_fall,
    "walk": paths.surface_walk,
    "snake": paths.surface_snake,
}
MAX_SEGMENTS = 512
BLOCK = 2**22  # numbers in the paths that are worked on together
STRIDES = 8  # of a prediction, for each length of the path before it


def interpolate(
    surface: Surface, start: Tensor, end: Tensor, pair: Tensor, fraction: Tensor, method: str
) -> tuple[Tensor, Tensor]:
    """For each entry of `pair`, the point at that `fraction` of the way from start to end.

    Also returns whether each pair has a path. Points of those that have none are on the line.
    """
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    first, last = surface.project(start), surface.project(end)
    guide, found = _guide(surface, first, last)
    # A power of two, so that pairs share work and yet each path depends on its own pair alone.
    detail = paths.step_lengths(guide.detach()).sum(1) / surface.width
    segments = (2 ** detail.clamp(4, MAX_SEGMENTS).log2().ceil()).long().where(found, 0)

    weight = fraction[:, None]
    line = start[pair].lerp(end[pair], weight)
    points = torch.zeros_like(line)
    for count in segments[found].unique().tolist():
        members = (segments == count).nonzero()[:, 0]
        for block in members.split(max(1, BLOCK // (count * surface.features))):
            nodes = _path(surface, guide[block], count, METHODS[method])
            asked = torch.isin(pair, block)
            rank = torch.searchsorted(block, pair[asked])
            points[asked] = paths.points_along(nodes, rank, fraction[asked])

    # What the surface cannot express of the two ends is carried across in a straight line.
    offsets = (start - surface.project(first))[pair].lerp(
        (end - surface.project(last))[pair], weight
    )
    return torch.where(found[pair, None], surface.project(points) + offsets, line), found


def extrapolate(surface: Surface, before: Tensor, now: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """Carry on from the path's end, as straight as the surface allows and at the same speed."""
    pair = torch.arange(len(now), device=now.device).repeat_interleave(STRIDES + 1)
    fraction = torch.linspace(0, 1, STRIDES + 1, dtype=now.dtype, device=now.device)
    first, last = surface.project(before), surface.project(now)
    path, found = interpolate(surface, first, last, pair, fraction.repeat(len(now)), "snake")
    path = path.view(len(now), STRIDES + 1, surface.features)
    stride = paths.step_lengths(path).mean(1, keepdim=True)
    trail = [path[:, -2], last]
    for _ in range(steps * STRIDES):
        heading = paths.heading_along(surface, trail[-1], trail[-1] - trail[-2], stride)
        trail.append(surface.project(trail[-1] + heading))
    return torch.stack(trail[1 + STRIDES :: STRIDES], 1) + (now - last)[:, None], found


def locate(times: Tensor, new_times: Tensor) -> tuple[Tensor, Tensor]:
    """For each new time, the frame before it and the fraction of the way to the next."""
    times, new_times = times.cpu().double().contiguous(), new_times.cpu().double().contiguous()
    check_finite(times, "times")
    check_finite(new_times, "new_times")
    if new_times.ndim != 1:
        raise ValueError(f"new_times must have one dimension, not shape {tuple(new_times.shape)}")
    if (stalls := times.diff() <= 0).any():
        raise ValueError(f"times must increase, but do not at frame {int(stalls.nonzero()[0]) + 1}")
    new_times = new_times.clamp(times[0], times[-1])
    before = torch.searchsorted(times, new_times, right=True) - 1
    spans = times.diff(append=times.new_tensor([torch.inf]))  # the last frame is held
    return before, (new_times - times[before]) / spans[before]


def _guide(surface: Surface, first: Tensor, last: Tensor) -> tuple[Tensor, Tensor]:
    """A rough path through the centres of a chain of linked patches, and whether there is one."""
    patch, goal = surface.project.nearest(first), surface.project.nearest(last)
    found = surface.next_patch[goal, patch] >= 0
    patch, nodes = patch.where(found, goal), [first]
    while ((patch := surface.next_patch[goal, patch]) != goal).any():
        nodes.append(torch.where((patch == goal)[:, None], last, surface.patches.centres[patch]))
    return torch.stack([*nodes, last], 1), found


def _path(surface: Surface, guide: Tensor, segments: int, method: Method) -> Tensor:
    """The method's paths, mended where they leave the surface.

    All three methods head straight for the target, so all can leap a fold of the surface or
    stall opposite the target. There the snake starts from the guide instead, and should it slip
    off as well, the guide is the path.
    """
    longest = (3 * paths.step_lengths(guide).sum(1) / segments).maximum(2 * surface.width)
    nodes = method(surface, guide, segments)
    for mend in (partial(paths.relax, surface), paths.respace):
        landed = paths.project_nodes(surface, nodes.detach())
        # Between two folds P is a blend of both, which moves on when it is projected again.
        adrift = (paths.project_nodes(surface, landed) - landed).norm(dim=2).amax(1)
        torn = (paths.step_lengths(landed).amax(1) > longest) | (adrift > surface.width / 2)
        if not torn.any():
            break
        size = max(nodes.shape[1], segments + 1)
        mended = _lengthen(mend(guide[torn], segments), size)
        nodes = _lengthen(nodes, size).index_put((torn,), mended)
    return nodes


def _lengthen(nodes: Tensor, size: int) -> Tensor:
    """The same paths with `size` nodes, by repeating the last."""
    return nodes[:, torch.arange(size).clamp_max(nodes.shape[1] - 1)]
