"""Queries of several manifolds at once."""

from collections.abc import Iterable, Sequence
from functools import partial

import torch
from jaxtyping import Float, Integer
from torch import Tensor

from manifold import completion
from manifold.checks import check_points
from manifold.stored import StoredSurface
from manifold.surface import Surface
from seqbatch.checks import check_tensor
from seqbatch.precision import full_precision


@full_precision
@torch.no_grad()
def classify(
    x: Float[Tensor, "*batch features"], manifolds: Iterable[StoredSurface]
) -> Integer[Tensor, "*batch"]:
    """The index of the nearest manifold, each counted only as far as its samples went.

    Example:
        >>> circle = torch.nn.functional.normalize(torch.randn(200, 2), dim=1)
        >>> rings = [Manifold().fit(circle), Manifold().fit(2 * circle)]
        >>> classify(torch.tensor([[0.0, 1.2], [1.8, 0.0]]), rings)
        tensor([0, 1])
    """
    check_points(x, "x")
    distances = [
        surface.map(partial(_bounded_distance, surface), x) for surface in _surfaces(manifolds)
    ]
    return torch.stack(distances, -1).argmin(-1)


def _bounded_distance(surface: Surface, x: Tensor) -> Tensor:
    closest = surface.project(x)
    return (x - closest).norm(dim=1).hypot(surface.overshoot(closest))


@full_precision
def complete(
    x: Float[Tensor, "*batch features"],
    manifolds: Iterable[StoredSurface],
    columns: Sequence[Sequence[int]] | None = None,
    guess: Float[Tensor, "*batch features"] | None = None,
) -> Float[Tensor, "*batch features"]:
    """Replace each NaN so as to minimise Σₘ ‖xₘ − Pₘ(xₘ)‖² over all the manifolds.

    xₘ is `x[..., columns[m]]`, or all of x. Where several answers fit, `guess` picks the one
    that it leads to.

    Example:
        >>> t = torch.linspace(0, 1, 200)[:, None]
        >>> square = Manifold().fit(torch.cat([t, t**2], 1))
        >>> x = torch.tensor([0.8, torch.nan, torch.nan])
        >>> complete(x, [square, square], columns=[[0, 1], [1, 2]]).round(decimals=2)
        tensor([0.8000, 0.6400, 0.4100])
    """
    check_tensor(x, "x")
    surfaces, features = _surfaces(manifolds), x.shape[-1] if x.ndim else 0
    columns = [range(features)] * len(surfaces) if columns is None else columns
    if [len(set(own)) for own in columns] != [surface.features for surface in surfaces] or any(
        len(set(own)) != len(own) for own in columns
    ):
        raise ValueError(
            f"the manifolds need {[surface.features for surface in surfaces]} distinct columns, "
            f"not {[len(set(own)) for own in columns]}"
        )
    covered = {column for own in columns for column in own}
    if outside := covered - set(range(features)):
        raise ValueError(f"x has columns 0 to {features - 1}, so no column {min(outside)}")
    check_points(x.where(~x.isnan(), 0), "x")
    rows = x.reshape(-1, features)
    if loose := set(rows.isnan().any(0).nonzero()[:, 0].tolist()) - covered:
        raise ValueError(f"column {min(loose)} is unknown, and belongs to no manifold")
    if guess is not None:
        if guess.shape != x.shape:
            raise ValueError(f"guess must have shape {tuple(x.shape)}, not {tuple(guess.shape)}")
        check_points(guess.where(x.isnan(), 0), "guess")
    constraints = [
        completion.Constraint(surface, torch.tensor(own, device=x.device))
        for surface, own in zip(surfaces, columns, strict=True)
    ]
    rows = rows.to(torch.promote_types(x.dtype, torch.float32))
    guess = None if guess is None else guess.reshape(rows.shape).to(rows.dtype)
    return completion.solve(rows, constraints, guess).to(x.dtype).view(x.shape)


def _surfaces(manifolds: Iterable[StoredSurface]) -> list[Surface]:
    if not (surfaces := [manifold.surface for manifold in manifolds]):
        raise ValueError("at least one manifold is needed")
    return surfaces
