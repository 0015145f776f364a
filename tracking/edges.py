"""Ascent on the grey-level gradient across a contour (Bregler and Omohundro, section 4.1)."""

from abc import ABC, abstractmethod

import torch
from jaxtyping import Float, Integer, Real
from torch import Tensor, nn
from torch.nn import functional

from seqbatch import check_finite, frame_mask
from tracking.contours import POINTS, normalise, normals, place, resample

_SIDE, _SPAN = 80, 2.4  # of the square that is searched: in samples, and in mouth widths


class EdgeTracker(nn.Module, ABC):
    """Climbs to strong edges, coarse to fine, starting each frame from the last.

    Subclasses say which contours are allowed. Lengths are in widths of the starting mouth.
    """

    first_blurs: tuple[float, ...] = (0.08, 0.05, 0.03, 0.02)
    """The first frame's filters are wide, so that a rough start is drawn in."""
    blurs: tuple[float, ...] = (0.03, 0.02)
    steps = 4
    """At each blur."""
    rate = 0.5
    inertia = 0.0
    """The weight of the temporal term."""

    @abstractmethod
    def legal(self, contours: Tensor) -> Tensor:
        """Contours after the constraint on their shape."""

    @torch.no_grad()
    def forward(
        self,
        frames: Real[Tensor, "batch frames height width"],
        corners: Float[Tensor, "batch 2 2"],
        lengths: Integer[Tensor, " batch"] | None = None,
    ) -> Float[Tensor, "batch frames 40 2"]:
        """Outer contours in grey clips, from a rough guess at the corners in each first frame.

        Beyond its length, a clip's last contour is repeated.
        """
        if frames.ndim != 4 or corners.shape != (len(frames), 2, 2):
            raise ValueError("frames must be grey, with two corners for each clip")
        corners = corners.to(frames.device, torch.promote_types(corners.dtype, torch.float32))
        lengths = None if lengths is None else torch.as_tensor(lengths, device=frames.device)
        extremes = torch.stack(frames.flatten(2).aminmax(dim=2), 2)
        if lengths is not None:
            extremes = extremes.where(frame_mask(lengths, frames.shape[1])[..., None], 0)
        check_finite(extremes, "a pixel")
        check_finite(corners, "corners", sequences=False)
        last = before_last = place(_almond().to(corners), corners)
        start, contours = last.mean(1, keepdim=True), []
        for time, image in enumerate(frames.unbind(1)):
            window = corners + last.mean(1, keepdim=True) - start
            picture = _square(image.to(corners.dtype), window)
            # Where the second difference, v[t] − 2 v[t−1] + v[t−2], would be zero.
            coasting = normalise(2 * last - before_last, window) if time > 1 else None
            blurs = self.blurs if time else self.first_blurs
            contour = place(self.ascend(picture, normalise(last, window), blurs, coasting), window)
            if lengths is not None:
                contour = contour.where((time < lengths)[:, None, None], last)
            before_last, last = last, contour
            contours.append(contour)
        return torch.stack(contours, dim=1)

    def ascend(
        self, picture: Tensor, contour: Tensor, blurs: tuple[float, ...], coasting: Tensor | None
    ) -> Tensor:
        for blur in blurs:
            blurred = _blur(picture, blur)
            for _ in range(self.steps):
                contour = contour + self.rate * blur * _uphill(blurred, contour, blur)
                if coasting is not None:
                    contour = contour.lerp(coasting, self.inertia)
                contour = self.legal(contour)
        return contour


def _almond() -> Tensor:
    """A mouth-like unit shape to start from."""
    angle = torch.arange(POINTS) * (2 * torch.pi / POINTS)
    x, height = (1 - angle.cos()) / 2, torch.where(angle < torch.pi, -0.21, 0.31)
    return resample(torch.stack([x, height * angle.sin().abs() ** 1.4], dim=-1))


def _uphill(picture: Tensor, contour: Tensor, reach: float) -> Tensor:
    """The slope, along each normal, of the size of the gradient along that normal."""
    outward = normals(contour)
    probes = torch.stack([contour + offset * reach * outward for offset in (-1, 0, 1)], dim=1)
    probes[..., 0] -= 0.5
    inside, outside = _sample(picture, probes * (2 / _SPAN)).diff(dim=1).abs().unbind(1)
    typical = (inside + outside).mean(dim=1, keepdim=True) + 1e-6
    return ((outside - inside) / typical).clamp(-1, 1)[..., None] * outward


def _square(image: Tensor, corners: Tensor) -> Tensor:
    """The level square about the mouth."""
    steps = (torch.arange(_SIDE).to(corners) + 0.5) * (_SPAN / _SIDE) - _SPAN / 2
    grid = torch.stack(torch.meshgrid(steps + 0.5, steps, indexing="xy"), dim=-1)
    x, y = (2 * place(grid, corners[:, None]) + 1).unbind(-1)
    return _sample(image, torch.stack([x / image.shape[2], y / image.shape[1]], dim=-1) - 1)


def _blur(picture: Tensor, deviation: float) -> Tensor:
    steps = torch.arange(_SIDE).to(picture) * (_SPAN / _SIDE / deviation)
    gaussian = (-0.5 * (steps[:, None] - steps).square().clamp(max=50)).softmax(dim=1)
    return gaussian @ picture @ gaussian.T


def _sample(picture: Tensor, grid: Tensor) -> Tensor:
    return functional.grid_sample(picture[:, None], grid, "bilinear", "border", False)[:, 0]
