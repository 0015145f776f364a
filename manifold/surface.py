"""A fitted manifold, made ready for queries."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from manifold.coverage import Coverage, separations
from manifold.patches import Patches, heights
from manifold.projector import Projector, blockwise
from seqbatch.checks import check_tensor


class Surface:
    """Patches and their coverage, moved to the origin and in a precision that is enough.

    Queries `enter` those coordinates, and points `leave` them. All other methods work inside.
    """

    def __init__(self, patches: Patches, coverage: Coverage) -> None:
        self.dtype = _working_dtype(patches)
        centres, *rest = (part.to(self.dtype) for part in patches)
        self.origin, self.features = centres.mean(0), centres.shape[1]
        self.patches = Patches(centres - self.origin, *rest)
        self.coverage = coverage
        self.project = Projector(self.patches)
        # About half a cell's radius: the surface has no finer detail.
        self.resolution = self.patches.widths.median() * self.patches.dim**0.5

    def enter(self, x: Tensor) -> Tensor:
        """From `(..., features)` to `(points, features)`."""
        return _cast(self._rows(x) - self.origin, self.dtype)

    def leave(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        return _cast(x + self.origin, dtype)

    def map(self, query: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """Ask a query of each point of `(..., features)`, in no more memory than the answers."""
        answers = blockwise(
            lambda block: _cast(query(_cast(block - self.origin, self.dtype)), x.dtype),
            self._rows(x),
            self.project.block_size,
        )
        return answers if x.ndim == 2 else answers.view(x.shape[:-1] + answers.shape[1:])

    def closest(self, x: Tensor) -> Tensor:
        """The closest points, back in the caller's coordinates."""
        return self.project(x) + self.origin

    def overshoot(self, x: Tensor) -> Tensor:
        """How far points of the surface lie beyond the part of it that had samples."""
        patch = self.project.nearest(x)
        return ((x - self.patches.centres[patch]).norm(dim=1) - self.coverage.reaches[patch]).relu()

    def sample(self, count: int, generator: torch.Generator | None) -> Tensor:
        """Pick cells by their mass, then points evenly in an ellipsoid of each one's covariance."""
        centres, frames, curvatures, _ = self.patches
        dim, (masses, means, shapes, _, _) = self.patches.dim, self.coverage
        chance = centres.new_empty(count).uniform_(generator=generator)
        cells = torch.searchsorted(masses.to(self.dtype).cumsum(0)[:-1], chance, right=True)
        # Any dim coordinates of a point on a sphere in dim + 2 dimensions are even in the ball.
        normal = centres.new_empty(count, dim + 2).normal_(generator=generator)
        ball = normal[:, :dim] / normal.square().mean(1, keepdim=True).sqrt()
        points = centres[cells]
        for i in cells.unique().tolist():
            along = (means[i] + ball[cells == i] @ shapes[i].T.to(self.dtype)).T[:, None]
            local = torch.cat([along, heights(curvatures[i, None], along)])
            points[cells == i] += local[:, 0].T @ frames[i]
        return self.project(points)

    @cached_property
    def next_patch(self) -> Tensor:
        """`[goal, i]` follows patch i on the shortest chain of links; negative if none does."""
        from scipy.sparse.csgraph import shortest_path  # slow to import, and seldom needed

        lengths = separations(self.patches.centres.cpu().double() / float(self.resolution)) + 1e-3
        graph = lengths.where(self.coverage.links.cpu(), 0).numpy()
        _, following = shortest_path(graph, directed=False, return_predecessors=True)
        following = torch.from_numpy(following).long()
        following.diagonal().copy_(torch.arange(len(following)))
        return following.to(self.origin.device)

    def _rows(self, x: Tensor) -> Tensor:
        check_tensor(x, "points")
        if not x.is_floating_point() or x.shape[-1:] != (self.features,):
            raise ValueError(
                f"expected floating-point points of shape (..., {self.features}), "
                f"not {x.dtype} of shape {tuple(x.shape)}"
            )
        return x if x.ndim == 2 else x.reshape(-1, self.features)


def _cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x if x.dtype == dtype else x.to(dtype)  # even an idle `to` shows in a small query


def _working_dtype(patches: Patches) -> torch.dtype:
    """The patches' own, unless it could not tell neighbours apart so far from the origin."""
    dtype = torch.promote_types(patches.centres.dtype, torch.float32)
    centres = patches.centres.to(dtype)
    span = ((centres - centres.mean(0)) / patches.widths.min()).square().sum(1).max()
    return dtype if span * torch.finfo(dtype).eps < 0.05 else torch.float64
