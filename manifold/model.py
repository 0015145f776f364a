"""The manifold module: its public queries, their shapes and their refusals."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import islice

import torch
from jaxtyping import Float, Integer, Real
from torch import Tensor

from manifold import interpolation, joint, paths, polyline
from manifold.checks import check_count, check_points
from manifold.fitting import Options, learn
from manifold.stored import StoredSurface
from seqbatch.precision import full_precision

Points = Float[Tensor, "*batch features"]
AnyPoints = Float[Tensor, "... features"]  # whose leading dimensions broadcast or grow
LENIENT = "; strict=False takes the straight line"


class Manifold(StoredSurface):
    """A smooth surface learned from points, as the map to its closest point.

        P(x) = Σᵢ Gᵢ(x) Pᵢ(x) / Σᵢ Gᵢ(x)        (eq. 1 of Bregler and Omohundro)

    Pᵢ projects onto patch i, fitted to the samples around a k-means centre, and Gᵢ is a Gaussian
    at that centre. Queries take `(..., features)`, return the query's dtype, and have gradients
    with respect to it. Settings left as `None` are chosen from the data.

    Args:
        dim: the dimension of the surface.
        patches: how many local models; fewer if there are fewer distinct points.
        neighbours: how many samples each is fitted to.
        curved: `False` for the paper's flat patches, `True` for paraboloids.
        refine: whether to go on by EM and gradient descent, where they help held-out points.
        seed: of the fit, which leaves torch's own random state alone.

    Example:
        >>> sphere = torch.nn.functional.normalize(torch.randn(500, 3), dim=1)
        >>> m = Manifold().fit(sphere)
        >>> m.dim, m(torch.tensor([0.0, 0.0, 1.4])).round(decimals=1).abs()
        (2, tensor([0., 0., 1.]))
    """

    def __init__(
        self,
        dim: int | None = None,
        patches: int | None = None,
        neighbours: int | None = None,
        *,
        curved: bool | None = None,
        refine: bool = True,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.options = Options(dim, patches, neighbours, curved, refine, seed)
        self.options.check()

    @property
    def dim(self) -> int:
        return self.surface.patches.dim

    @property
    def patches(self) -> int:
        return len(self.surface.patches.centres)

    @property
    def neighbours(self) -> int:
        _ = self.surface  # refuses if not fitted
        return int(self.neighbourhood)

    @property
    def curved(self) -> bool:
        return self.surface.patches.normals > 0

    def extra_repr(self) -> str:
        if self._surface is None:
            return "not fitted"
        names = ("dim", "patches", "neighbours", "curved")
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)

    @full_precision
    def fit(self, points: Points, groups: Integer[Tensor, "*batch"] | None = None) -> "Manifold":
        """Learn from `(..., features)`, and take on the points' dtype and device.

        Points with the same number in `groups`, such as a speaker's, are held out together, so
        that the settings suit new groups.
        """
        self._store(learn(points, groups, self.options), points.device)
        return self

    @full_precision
    def forward(self, x: Points) -> Points:
        """The closest points, by eq. 1. A point with a NaN gives NaNs, and no other does."""
        return self.surface.map(self.surface.closest, x)

    @full_precision
    def distance(self, x: Points) -> Float[Tensor, "*batch"]:
        """‖x − P(x)‖."""
        project = self.surface.project
        return self.surface.map(lambda x: (x - project(x)).norm(dim=1), x)

    @full_precision
    def tangent(self, x: Points) -> Float[Tensor, "*batch dim features"]:
        """Orthonormal rows that span the tangent space at the closest points."""
        project = self.surface.project
        return self.surface.map(lambda x: project.tangents(project(x)), x)

    def complete(self, x: Points, guess: Points | None = None) -> Points:
        """Replace each NaN so that the point comes as close to the surface as it can.

        Any coordinates may be unknown, so this is regression in either direction. Where several
        answers fit, `guess` picks the one that it leads to.
        """
        return joint.complete(x, [self], guess=guess)

    @full_precision
    def sample(
        self, count: int, generator: torch.Generator | None = None
    ) -> Float[Tensor, "count features"]:
        """New points of the surface, spread as the training points were."""
        check_count(count, "count", 0)
        return self.surface.leave(self.surface.sample(count, generator), self.centres.dtype)

    @full_precision
    def interpolate(
        self,
        start: AnyPoints,
        end: AnyPoints,
        fraction: float | Sequence[float] | Real[Tensor, "*fractions"] = 0.5,
        *,
        method: str = "snake",
        strict: bool = True,
    ) -> AnyPoints:
        """Points at fractions of the way along the surface: `(..., *fractions, features)`.

        `method` is `"free_fall"`, `"walk"` or `"snake"` (section 3). The ends need not lie on
        the surface: fractions 0 and 1 give them back. A pair that no path joins is a
        `ValueError`, or with `strict=False` gets the straight line.
        """
        ends, shape, dtype = self._enter_pairs(start=start, end=end)
        fraction = torch.as_tensor(fraction, dtype=ends.dtype, device=ends.device)
        if not ((fraction >= 0) & (fraction <= 1)).all():
            raise ValueError("fractions must be from 0 to 1; predict goes beyond the end")
        asked = polyline.on_each(len(ends), fraction.flatten())
        points, found = interpolation.interpolate(self.surface, ends, *asked, method)
        if strict:
            _check_found(found.view(shape), "pair", LENIENT)
        return self.surface.leave(points, dtype).view(*shape, *fraction.shape, points.shape[1])

    @full_precision
    def resample(
        self,
        frames: Float[Tensor, "*batch frames features"],
        times: Real[Tensor, " frames"],
        new_times: Real[Tensor, " new_frames"],
        *,
        method: str = "snake",
        strict: bool = True,
    ) -> Float[Tensor, "*batch new_frames features"]:
        """Whole sequences at other times, by `interpolate` between neighbouring frames.

        Before the first time and after the last, the frame at that end is held.
        """
        for name, values in (("frames", frames), ("times", times), ("new_times", new_times)):
            check_points(values, name)
        if frames.ndim < 2 or not frames.shape[-2] or times.shape != frames.shape[-2:-1]:
            raise ValueError(
                f"expected at least one frame, and a time for each, not frames of shape "
                f"{tuple(frames.shape)} and times of shape {tuple(times.shape)}"
            )
        sequences = self.surface.enter(frames).view(-1, *frames.shape[-2:])
        points, found = interpolation.resample(self.surface, sequences, times, new_times, method)
        if strict:
            _check_found(found.view(frames.shape[:-1]), "ends of the gap after frame", LENIENT)
        return self.surface.leave(points, frames.dtype).view(*frames.shape[:-2], *points.shape[1:])

    @full_precision
    def predict(self, before: AnyPoints, now: AnyPoints, steps: int = 1) -> AnyPoints:
        """Where a curve through two points goes on to, at that pace: `(..., steps, features)`."""
        check_count(steps, "steps")
        ends, shape, dtype = self._enter_pairs(before=before, now=now)
        points, found = interpolation.extrapolate(self.surface, ends, steps)
        _check_found(found.view(shape), "pair")
        return self.surface.leave(points, dtype).view(*shape, *points.shape[1:])

    @full_precision
    def snake(
        self,
        start: AnyPoints,
        end: AnyPoints,
        nodes: int = 9,
        iterations: int = 20,
        stiffness: float = 1.0,
    ) -> AnyPoints:
        """Section 3.3's snake alone, from the line on: `(1 + iterations, ..., nodes, features)`.

        `stiffness` is α / β in  E = Σᵢ α ‖v[i−1] − 2v[i] + v[i+1]‖² + β ‖v[i] − P(v[i])‖².
        """
        check_count(nodes, "nodes", 3)
        check_count(iterations, "iterations", 0)
        if not 0 <= stiffness < math.inf:
            raise ValueError(f"stiffness must be finite and not negative, not {stiffness}")
        ends, shape, dtype = self._enter_pairs(start=start, end=end)
        line = polyline.respace(ends, nodes - 1)
        descent = paths.snake_steps(line, partial(paths.project_nodes, self.surface), stiffness)
        steps = torch.stack([line, *islice(descent, iterations)])
        return self.surface.leave(steps, dtype).view(len(steps), *shape, *line.shape[1:])

    def _enter_pairs(self, **ends: Tensor) -> tuple[Tensor, torch.Size, torch.dtype]:
        """Both ends as `(pairs, 2, features)`, and the shape and dtype that they broadcast to."""
        for name, points in ends.items():
            check_points(points, name)
        a, b = (self.surface.enter(points).view(points.shape) for points in ends.values())
        try:
            pairs = torch.stack(torch.broadcast_tensors(a, b), -2)
        except RuntimeError:
            shapes = f"{tuple(a.shape)} and {tuple(b.shape)}"
            raise ValueError(f"{' and '.join(ends)} do not broadcast: shapes {shapes}") from None
        dtype = torch.promote_types(*(points.dtype for points in ends.values()))
        return pairs.reshape(-1, *pairs.shape[-2:]), pairs.shape[:-2], dtype


def _check_found(found: Tensor, what: str, advice: str = "") -> None:
    if not found.all():
        where = f"the {what} {(~found).nonzero()[0].tolist()}" if found.ndim else "these points"
        raise ValueError(f"no path on the manifold joins {where}{advice}")
