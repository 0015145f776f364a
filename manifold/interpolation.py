"""Points between, and beyond, pairs of points."""

from collections.abc import Callable

import torch
from torch import Tensor

from manifold import paths
from manifold.paths import PathProblem
from manifold.polyline import even_fractions, lengthen, on_each, points_along, respace, step_lengths
from manifold.surface import Surface
from seqbatch.resampling import locate

METHODS: dict[str, Callable[[PathProblem], Tensor]] = {
    "free_fall": paths.free_fall,
    "walk": paths.surface_walk,
    "snake": paths.surface_snake,
}
MAX_SEGMENTS = 512
BLOCK = 2**21  # numbers in the paths that are worked on together
STRIDES = 8  # of a prediction, for each length of the path before it


def interpolate(
    surface: Surface, ends: Tensor, pair: Tensor, fraction: Tensor, method: str
) -> tuple[Tensor, Tensor]:
    """For each entry of `pair`, the point at that `fraction` of the way between those `ends`.

    `ends` is `(pairs, 2, features)`. Also returns whether each pair has a path; the points of
    those that have none are on the straight line.
    """
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}")

    def between(values: Tensor) -> Tensor:
        return values[pair, 0].lerp(values[pair, 1], fraction[:, None])

    feet = paths.project_nodes(surface, ends)
    settled = paths.project_nodes(surface, feet)
    graph_path, found = _graph_path(surface, feet)
    # A power of two, so that pairs share work and yet each path depends on its own pair alone.
    detail = step_lengths(graph_path.detach()).sum(1) / surface.resolution
    segments = (2 ** detail.clamp(4, MAX_SEGMENTS).log2().ceil()).long().where(found, 0)
    points = between(feet)
    for count in segments[found].unique().tolist():
        members = (segments == count).nonzero()[:, 0]
        for block in members.split(max(1, BLOCK // (count * surface.features))):
            problem = PathProblem(surface, graph_path[block], settled[block] - feet[block], count)
            nodes, asked = _repair(problem, METHODS[method](problem)), torch.isin(pair, block)
            points[asked] = points_along(
                nodes, torch.searchsorted(block, pair[asked]), fraction[asked]
            )

    # The surface gives the bend, and the line carries what it cannot express of the two ends.
    bend = surface.project(points) - between(settled)
    return between(ends) + (found * _surface_weight(ends, feet))[pair, None] * bend, found


def _surface_weight(ends: Tensor, feet: Tensor) -> Tensor:
    """1 for ends on the surface, falling to 0 as they lie farther from it than from each other.

    The surface then says little of what lies between them, as for an unfamiliar face.
    """
    apart = feet.diff(dim=1).square().sum((1, 2))
    total = apart + (ends - feet).square().sum((1, 2))
    return (apart / total.where(total > 0, 1)) ** 2


def extrapolate(surface: Surface, ends: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """Carry on from the path's end, as straight as the surface allows and at the same speed."""
    feet = paths.project_nodes(surface, ends)
    asked = on_each(len(ends), even_fractions(STRIDES, ends))
    path, found = interpolate(surface, feet, *asked, "snake")
    path = path.unflatten(0, (len(ends), STRIDES + 1))
    stride = step_lengths(path).mean(1, keepdim=True)
    here, move, trail = feet[:, 1], path[:, -1] - path[:, -2], []
    drift = surface.project(here) - here
    for _ in range(steps * STRIDES):
        ahead = surface.project(here + paths.heading(surface, here, move, stride)) - drift
        here, move = ahead, ahead - here
        trail.append(here)
    return torch.stack(trail[STRIDES - 1 :: STRIDES], 1) + (ends - feet)[:, 1:], found


def resample(
    surface: Surface, frames: Tensor, times: Tensor, new_times: Tensor, method: str
) -> tuple[Tensor, Tensor]:
    """`(sequences, frames, features)` at new times, and whether each gap had a path."""
    before, fraction = _locate(times, new_times)
    gaps, gap = before.to(frames.device).unique(return_inverse=True)  # those that hold a new time
    ends = frames[:, torch.stack([gaps, (gaps + 1).clamp_max(len(times) - 1)], 1)]
    pair = len(gaps) * torch.arange(len(frames), device=frames.device)[:, None] + gap
    fraction = fraction.to(frames).repeat(len(frames))
    points, found = interpolate(surface, ends.flatten(0, 1), pair.flatten(), fraction, method)
    found = found.new_ones(frames.shape[:2]).index_copy(1, gaps, found.view(ends.shape[:2]))
    return points.unflatten(0, pair.shape), found


def _locate(times: Tensor, new_times: Tensor) -> tuple[Tensor, Tensor]:
    """For each new time, the frame before it and the fraction of the way to the next."""
    times, new_times = times.cpu().double().contiguous(), new_times.cpu().double().contiguous()
    if new_times.ndim != 1:
        raise ValueError(f"new_times must have one dimension, not shape {tuple(new_times.shape)}")
    if (stalls := times.diff() <= 0).any():
        raise ValueError(f"times must increase, but do not at frame {int(stalls.nonzero()[0]) + 1}")
    before, after, fraction = locate(times, new_times)
    return before.where(fraction < 1, after), fraction.frac()  # so the last frame is held


def _graph_path(surface: Surface, feet: Tensor) -> tuple[Tensor, Tensor]:
    """A rough path through the centres of a chain of linked patches, and whether there is one."""
    first, last = feet.unbind(1)
    patch, goal = surface.project.nearest(first), surface.project.nearest(last)
    # Within a cell's breadth the surface has no folds and no gaps.
    patch = patch.where((last - first).norm(dim=1) > 2 * surface.resolution, goal)
    found = surface.next_patch[goal, patch] >= 0
    patch, nodes = patch.where(found, goal), [first]
    while ((patch := surface.next_patch[goal, patch]) != goal).any():
        nodes.append(torch.where((patch == goal)[:, None], last, surface.patches.centres[patch]))
    return torch.stack([*nodes, last], 1), found


def _repair(problem: PathProblem, nodes: Tensor) -> Tensor:
    """Replace the paths that leave the surface.

    All three methods head straight for the target, so all can leap a fold of the surface or
    stall opposite the target. There the graph path is shortened instead, and should that leave the
    surface as well, it is taken as it is.
    """
    if (failed := _leaves_surface(problem, nodes)).any():
        problem, size = problem.only(failed), max(nodes.shape[1], problem.segments + 1)
        shortened, graph_path = (
            paths.shorten(problem),
            respace(problem.graph_path, problem.segments),
        )
        repaired = torch.where(
            _leaves_surface(problem, shortened)[:, None, None], graph_path, shortened
        )
        nodes = lengthen(nodes, size).index_put((failed,), lengthen(repaired, size))
    return nodes


@torch.no_grad()
def _leaves_surface(problem: PathProblem, nodes: Tensor) -> Tensor:
    """Whether a path jumps, or hangs between two folds, where P(P(x)) moves on from P(x)."""
    resolution, projected = problem.surface.resolution, problem.project(nodes)
    length = step_lengths(problem.graph_path).sum(1)
    jumps = step_lengths(projected).amax(1) > (3 * length / problem.segments).maximum(
        2 * resolution
    )
    hangs = (problem.project(projected) - projected).norm(dim=2).amax(1) > resolution / 3
    return (jumps | hangs) & (length > 2 * resolution)
