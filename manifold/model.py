"""The manifold module."""

from typing import Any, Self

import torch
from jaxtyping import Float
from torch import Tensor, nn


class Manifold(nn.Module):
    """Local principal components, glued by a partition of unity (eq. 1)."""

    centres: Tensor
    frames: Tensor
    widths: Tensor

    def __init__(
        self, dim: int | None = None, patches: int | None = None, neighbours: int | None = None
    ) -> None:
        super().__init__()
        self.given = dim, patches, neighbours
        for name in ("centres", "frames", "widths"):
            self.register_buffer(name, torch.empty(0))

    @property
    def dim(self) -> int:
        return self.frames.shape[1]

    @torch.no_grad()
    def fit(self, points: Float[Tensor, "points features"]) -> Self:
        dim, patches, neighbours = self.given
        patches = min(patches or 32, len(points))
        neighbours = min(neighbours or max(20, 2 * len(points) // patches), len(points))
        order = torch.randperm(len(points), generator=torch.Generator().manual_seed(0))
        centres = points[order[:patches]]
        for _ in range(15):
            nearest = torch.cdist(points, centres).argmin(1)
            sizes = nearest.bincount(minlength=patches)[:, None]
            centres = centres.index_add(0, nearest, points) / (sizes + 1)
        distances, near = torch.cdist(centres, points).topk(neighbours, largest=False)
        self.centres = points[near].mean(1)
        _, values, axes = torch.linalg.svd(points[near] - self.centres[:, None], False)
        values = values.mean(0)
        dim = dim or int((values[:-1] / values[1:].clamp(min=1e-3 * values[0])).argmax()) + 1
        self.frames = axes[:, :dim].contiguous()
        self.widths = distances.mean(1) / 3
        return self

    def forward(self, x: Float[Tensor, "*batch features"]) -> Float[Tensor, "*batch features"]:
        queries = x.reshape(-1, x.shape[-1])
        squared = torch.cdist(self.centres, queries).square()
        weights = ((squared.amin(0) - squared) / (2 * self.widths[:, None] ** 2)).softmax(0)
        along = self.frames @ queries.T - self.frames @ self.centres[:, :, None]
        moves = (weights[:, None] * along).flatten(0, 1).T @ self.frames.flatten(0, 1)
        return (weights.T @ self.centres + moves).reshape(x.shape)

    def _load_from_state_dict(self, state: dict, prefix: str, *args: Any, **kwargs: Any) -> None:
        for name, buffer in self.named_buffers():
            setattr(self, name, torch.empty_like(state.get(prefix + name, buffer)))
        super()._load_from_state_dict(state, prefix, *args, **kwargs)
