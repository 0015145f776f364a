"""Unknown coordinates from known ones, under one constraint or several."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from manifold.projector import blockwise
from manifold.surface import Surface

STARTS = 4  # for each manifold: the known coordinates may fit several parts of it
MAX_STEPS = 30
LEAST_DAMPING = 1e-5
BLOCK = 2**18  # coordinates that are completed together


class Constraint(NamedTuple):
    """These columns of a point lie on this surface."""

    surface: Surface
    columns: Tensor

    def closest(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The closest point in the surface's own coordinates, and the way from it to x."""
        inside = self.surface.enter(x[:, self.columns])
        closest = self.surface.project(inside)
        return closest, (inside - closest).to(x.dtype)


def solve(x: Tensor, constraints: Sequence[Constraint], guess: Tensor | None) -> Tensor:
    """Replace the NaNs of `(points, features)` so as to minimise Σₘ ‖xₘ − Pₘ(xₘ)‖²."""

    def solve_rows(rows: Tensor) -> Tensor:
        given, unknown = x[rows], x[rows].isnan()
        with torch.no_grad():
            starts = _starts(given, constraints) if guess is None else guess[None, rows]
            best = _search(starts.where(unknown, given), unknown, constraints)
        # One more step, which goes nowhere but carries the gradient of the solution.
        best = best.where(unknown, given)
        if not best.requires_grad:
            return best
        step = _step(best, unknown, constraints, best.new_full((len(rows),), LEAST_DAMPING))
        return best + (step - step.detach())

    return blockwise(solve_rows, torch.arange(len(x), device=x.device), max(1, BLOCK // x.shape[1]))


def _starts(x: Tensor, constraints: Sequence[Constraint]) -> Tensor:
    """`(starts, points, features)`: each manifold in turn offers its best-fitting centres."""
    starts = []
    for lead in constraints:
        for rank in range(min(STARTS, len(lead.surface.patches.centres))):
            start, rest = _fill(x, lead, rank), [each for each in constraints if each is not lead]
            while rest:  # the others follow, those that have most to go on first
                rest.sort(key=lambda each: int(start[:, each.columns].isfinite().sum()))
                start = _fill(start, rest.pop(), 0)
            starts.append(start)
    return torch.stack(starts)


def _fill(x: Tensor, constraint: Constraint, rank: int) -> Tensor:
    """Take a constraint's unknown columns from the centre that is `rank`th nearest in the rest."""
    surface, part = constraint.surface, x[:, constraint.columns]
    centres, known = surface.patches.centres, ~part.isnan()
    squared = (
        known.to(surface.dtype) @ centres.T**2 - 2 * surface.enter(part).nan_to_num() @ centres.T
    )
    chosen = centres[squared.topk(rank + 1, largest=False).indices[:, rank]]
    return x.index_copy(1, constraint.columns, part.where(known, surface.leave(chosen, x.dtype)))


def _search(starts: Tensor, unknown: Tensor, constraints: Sequence[Constraint]) -> Tensor:
    """Levenberg-Marquardt from every start, and then the best end for each point."""

    def cost(x: Tensor) -> Tensor:
        return torch.stack([each.closest(x)[1].square().sum(1) for each in constraints]).sum(0)

    x, unknown = starts.flatten(0, 1).clone(), unknown.repeat(len(starts), 1)
    resolution = min(float(each.surface.resolution) for each in constraints)
    costs, damping = cost(x), x.new_full((len(x),), 0.1)
    active = torch.arange(len(x), device=x.device)
    for _ in range(MAX_STEPS):
        step = _step(x[active], unknown[active], constraints, damping[active])
        trial = cost(x[active] + step)
        better = trial < costs[active]
        x[active[better]] += step[better]
        costs[active[better]] = trial[better]
        damping[active] = (damping[active] * torch.where(better, 0.1, 10)).clamp_min(LEAST_DAMPING)
        if not len(active := active[step.norm(dim=1) > 1e-4 * resolution]):
            break

    # Patches go on for ever, so a perfect fit may be far from any sample.
    for each in constraints:
        costs += each.surface.overshoot(each.closest(x)[0]).square()
    ties = (1e-2 * resolution) ** 2 * torch.arange(len(starts), device=x.device)  # go to the first
    best = (costs.view(starts.shape[:2]) + ties[:, None]).argmin(0)
    return x.view_as(starts)[best, torch.arange(len(best), device=x.device)]


def _step(x: Tensor, unknown: Tensor, constraints: Sequence[Constraint], damping: Tensor) -> Tensor:
    """The damped Gauss-Newton step of the unknown coordinates.

    With tangents T, its matrix is a diagonal less TᵀT. Woodbury's identity solves that in the
    few dimensions of the manifolds instead of the many of the points.
    """
    gradient, diagonal, rows = torch.zeros_like(x), damping[:, None].expand_as(x), []
    for each in constraints:
        closest, residual = each.closest(x)
        gradient = gradient.index_add(1, each.columns, residual)
        diagonal = diagonal.index_add(1, each.columns, torch.ones_like(residual))
        own = each.surface.project.tangents(closest.detach()).to(x.dtype)
        rows.append(own.new_zeros(*own.shape[:2], x.shape[1]).index_copy(2, each.columns, own))
    tangents, freedom = torch.cat(rows, 1), unknown / diagonal
    scaled, plain = tangents * freedom[:, None], (gradient * freedom)[..., None]
    identity = torch.eye(tangents.shape[1], dtype=x.dtype, device=x.device)
    inner = torch.linalg.solve(identity - scaled @ tangents.mT, tangents @ plain)
    return -(plain + scaled.mT @ inner)[..., 0]
