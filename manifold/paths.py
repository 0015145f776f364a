"""Section 3's ways from one point of a surface to another."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from manifold.polyline import even_fractions, respace, step_lengths
from manifold.surface import Surface

RESPACINGS = 3
SNAKE_STEPS = 6  # between respacings
NEWTON_STEPS = 8


class PathProblem(NamedTuple):
    """Pairs of points to be joined by paths of `(pairs, nodes, features)`."""

    surface: Surface
    graph_path: Tensor  # for each pair, through the centres of linked patches
    drift: Tensor  # P(v) − v at the two ends: (pairs, 2, features)
    segments: int

    def only(self, chosen: Tensor) -> "PathProblem":
        return self._replace(graph_path=self.graph_path[chosen], drift=self.drift[chosen])

    def project(self, nodes: Tensor, progress: Tensor | None = None) -> Tensor:
        """P, less its drift, so that it leaves both ends where they are.

        Where patches disagree P(P(x)) is not P(x), and a path that was projected again and again
        would sag between its ends. `progress` is each node's share of the way: even by default.
        """
        progress = even_fractions(nodes.shape[1] - 1, nodes) if progress is None else progress
        drift = self.drift[:, :1].lerp(self.drift[:, 1:], progress[..., None])
        return project_nodes(self.surface, nodes) - drift


def free_fall(problem: PathProblem) -> Tensor:
    """Section 3.1: the straight line, whose points fall to the surface when they are read."""
    return respace(problem.graph_path[:, [0, -1]], problem.segments)


def surface_walk(problem: PathProblem) -> Tensor:
    """Section 3.2: step towards the target, project, and repeat."""
    stride = step_lengths(problem.graph_path).sum(1, keepdim=True) / problem.segments
    nodes, target = [problem.graph_path[:, 0]], problem.graph_path[:, -1]
    for step in range(1, 2 * problem.segments):
        here = nodes[-1]
        arrived = (target - here).norm(dim=1, keepdim=True) <= 1.5 * stride
        if arrived.all():
            break
        ahead = here + heading(problem.surface, here, target - here, stride)
        projected = problem.project(
            ahead[:, None], here.new_tensor(min(step / problem.segments, 1))
        )
        nodes.append(torch.where(arrived, here, projected[:, 0]))
    return torch.stack([*nodes, target], 1)


def surface_snake(problem: PathProblem) -> Tensor:
    """Section 3.3: relax the straight line towards a minimum of the snake's energy."""
    nodes = free_fall(problem)
    stiffness = 16 if problem.segments > 8 else 1  # it smooths over two nodes, or one of a few
    for _ in range(RESPACINGS):  # it evens out its nodes slowly, so do that for it
        steps = snake_steps(respace(nodes, problem.segments), problem.project, stiffness)
        nodes = problem.project(next(islice(steps, SNAKE_STEPS - 1, None)))
    return nodes


def snake_steps(
    nodes: Tensor, project: Callable[[Tensor], Tensor], stiffness: float
) -> Iterator[Tensor]:
    """Descend eq. 2,  E = Σᵢ α ‖v[i−1] − 2v[i] + v[i+1]‖² + β ‖v[i] − P(v[i])‖², ends fixed.

    Each step is the exact minimum with P(v) held still. That is the gradient of E times a fixed
    positive matrix: it needs no step size, and is stable at any `stiffness`, α / β.
    """
    identity = torch.eye(nodes.shape[1], dtype=nodes.dtype, device=nodes.device)
    bending = identity.diff(n=2, dim=0)[:, 1:-1]
    smoother = (stiffness * bending.T @ bending + identity[1:-1, 1:-1]).inverse()
    smoother = pad(smoother, (1, 1, 1, 1))  # the ends stay
    line = respace(nodes[:, [0, -1]], nodes.shape[1] - 1)
    while True:  # a line does not bend, so only the departure from it is smoothed
        nodes = line + smoother @ (project(nodes) - line)
        yield nodes


def shorten(problem: PathProblem) -> Tensor:
    """Newton steps on the graph path's length: only bends within the surface count."""
    nodes = problem.project(respace(problem.graph_path, problem.segments))
    bending = torch.eye(nodes.shape[1], dtype=nodes.dtype, device=nodes.device).diff(n=2, dim=0)
    straighten = pad(-bending[:, 1:-1].inverse(), (1, 1, 1, 1))
    for left in range(NEWTON_STEPS, 0, -1):
        bends = pad(bending @ nodes, (0, 0, 1, 1)) / 4  # small, so that P is linear over them
        move = 4 * straighten @ (problem.project(nodes + bends) - problem.project(nodes))
        longest = move.norm(dim=2, keepdim=True).amax(1, keepdim=True)
        allowed = 4 * problem.surface.resolution * left / NEWTON_STEPS  # or it might leap a fold
        nodes = problem.project(nodes + move * (allowed / longest.maximum(allowed)))
        nodes = problem.project(respace(nodes, problem.segments))
    return nodes


def heading(surface: Surface, here: Tensor, direction: Tensor, stride: Tensor) -> Tensor:
    """A full stride in the part of `direction` that the surface allows, however small that is."""

    def scaled(vectors: Tensor) -> Tensor:
        return vectors / (vectors.norm(dim=1, keepdim=True) + 1e-12 * surface.resolution) * stride

    ahead, still = surface.project(torch.cat([here + scaled(direction), here])).chunk(2)
    return scaled(ahead - still)


def project_nodes(surface: Surface, nodes: Tensor) -> Tensor:
    return surface.project(nodes.flatten(0, 1)).view_as(nodes)
