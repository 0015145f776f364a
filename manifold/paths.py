"""Section 3's ways from one point of a surface to another.

A path is `(pairs, nodes, features)`. Its nodes lie near the surface, to be projected when read.
"""

from collections.abc import Iterator
from itertools import islice

import torch
from torch import Tensor

from manifold.surface import Surface

STIFFNESS = 16.0  # α / β: the snake smooths over about two nodes
RESPACINGS = 3
SNAKE_STEPS = 6  # between respacings


def free_fall(surface: Surface, guide: Tensor, segments: int) -> Tensor:
    """Section 3.1: the straight line, whose points fall to the surface."""
    return respace(guide[:, [0, -1]], segments)


def surface_walk(surface: Surface, guide: Tensor, segments: int) -> Tensor:
    """Section 3.2: step towards the target, project, and repeat."""
    stride = step_lengths(guide).sum(1, keepdim=True) / segments
    nodes, target = [guide[:, 0]], guide[:, -1]
    for _ in range(2 * segments):
        here = nodes[-1]
        arrived = (target - here).norm(dim=1, keepdim=True) <= 1.5 * stride
        if arrived.all():
            break
        heading = heading_along(surface, here, target - here, stride)
        nodes.append(torch.where(arrived, here, surface.project(here + heading)))
    return torch.stack([*nodes, target], 1)


def surface_snake(surface: Surface, guide: Tensor, segments: int) -> Tensor:
    """Section 3.3: relax the straight line towards a minimum of the snake's energy."""
    return relax(surface, guide[:, [0, -1]], segments)


def heading_along(surface: Surface, here: Tensor, direction: Tensor, stride: Tensor) -> Tensor:
    """A full stride in the part of `direction` that the surface allows, however small that is."""

    def scaled(vectors: Tensor) -> Tensor:
        return vectors * stride / (vectors.norm(dim=1, keepdim=True) + 1e-12 * surface.width)

    # P(here) is not quite here, so compare two projections.
    ahead, still = surface.project(torch.cat([here + scaled(direction), here])).chunk(2)
    return scaled(ahead - still)


def snake_steps(surface: Surface, nodes: Tensor, stiffness: float) -> Iterator[Tensor]:
    """Descend eq. 2,  E = Σᵢ α ‖v[i−1] − 2v[i] + v[i+1]‖² + β ‖v[i] − P(v[i])‖², ends fixed.

    Each step is the exact minimum with P(v) held still. That is the gradient of E times a fixed
    positive matrix: it needs no step size, and is stable at any stiffness α / β.
    """
    identity = torch.eye(nodes.shape[1], dtype=nodes.dtype, device=nodes.device)
    bending = identity.diff(n=2, dim=0)
    smoother = (stiffness * bending[:, 1:-1].T @ bending[:, 1:-1] + identity[1:-1, 1:-1]).inverse()
    # The line does not bend, so only the departure from it is smoothed.
    line = respace(nodes[:, [0, -1]], nodes.shape[1] - 1)[:, 1:-1]
    while True:
        inner = line + smoother @ (project_nodes(surface, nodes[:, 1:-1]) - line)
        nodes = torch.cat([nodes[:, :1], inner, nodes[:, -1:]], 1)
        yield nodes


def relax(surface: Surface, nodes: Tensor, segments: int) -> Tensor:
    """Run the snake from any path. It evens out its nodes slowly, so do that for it."""
    stiffness = min(STIFFNESS, (segments / 16) ** 4 * STIFFNESS)  # a short snake must still bend
    for _ in range(RESPACINGS):
        *_, nodes = islice(snake_steps(surface, respace(nodes, segments), stiffness), SNAKE_STEPS)
        nodes = torch.cat([nodes[:, :1], project_nodes(surface, nodes[:, 1:-1]), nodes[:, -1:]], 1)
    return nodes


def project_nodes(surface: Surface, nodes: Tensor) -> Tensor:
    return surface.project(nodes.flatten(0, 1)).view_as(nodes)


def step_lengths(nodes: Tensor) -> Tensor:
    return nodes.diff(dim=1).norm(dim=2)


def points_along(nodes: Tensor, pair: Tensor, fraction: Tensor) -> Tensor:
    """For each entry of `pair`, the point at that `fraction` of that path's arc length."""
    steps = step_lengths(nodes)
    travelled = steps.cumsum(1)[pair]
    wanted = fraction * travelled[:, -1]
    step = (travelled[:, :-1] < wanted[:, None]).sum(1)
    length = steps[pair, step]
    short = (travelled.gather(1, step[:, None])[:, 0] - wanted) / length.where(length > 0, 1)
    return nodes[pair, step + 1].lerp(nodes[pair, step], short[:, None])


def respace(nodes: Tensor, segments: int) -> Tensor:
    """The same paths, with evenly spaced nodes."""
    pair = torch.arange(len(nodes), device=nodes.device).repeat_interleave(segments + 1)
    fraction = torch.linspace(0, 1, segments + 1, dtype=nodes.dtype, device=nodes.device)
    return points_along(nodes, pair, fraction.repeat(len(nodes))).unflatten(0, (len(nodes), -1))
