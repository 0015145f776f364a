"""The local models that a manifold is glued from.

Coordinates in a patch's frame are laid out as `(coordinates, patches, points)`, so that each
step of the arithmetic is one pass over long rows.
"""

from typing import NamedTuple

import torch
from torch import Tensor

# A Python number is wrapped in a new tensor at each use, which is slower than the arithmetic on a
# small batch. These work beside tensors of any dtype and device.
_QUARTER, _HALF, _TINY = torch.tensor([0.25, 0.5, 1e-36], dtype=torch.float32, device="cpu")


class Patches(NamedTuple):
    """Each patch is the set of points  c + Σⱼ tⱼ uⱼ + Σₖ (tᵀ Bₖ t) nₖ  for t in R^dim.

    With no normals nₖ it is the paper's flat patch; with some, it is a paraboloid.
    """

    centres: Tensor  # c: (patches, features)
    frames: Tensor  # orthonormal u, then n: (patches, dim + normals, features)
    curvatures: Tensor  # B: (patches, normals, dim, dim)
    widths: Tensor  # σ, of the Gaussian influence: (patches,)

    @property
    def dim(self) -> int:
        return self.curvatures.shape[-1]

    @property
    def normals(self) -> int:
        return self.curvatures.shape[1]

    @property
    def axes(self) -> Tensor:
        """u, the tangent directions at each centre: `(patches, dim, features)`."""
        return self.frames[:, : self.dim]


def heights(curvatures: Tensor, along: Tensor) -> Tensor:
    """h = tᵀ Bₖ t, how far each patch rises along its normals: `(normals, patches, points)`."""
    t = along.transpose(0, 1)
    bent = torch.bmm(curvatures.flatten(1, 2), t).view(*curvatures.shape[:3], t.shape[2])
    return (bent * t.unsqueeze(1)).sum(2).transpose(0, 1)


def foot(along: Tensor, across: Tensor, height: Tensor) -> Tensor:
    """The λ for which a curved patch's point above λt is closest to the query (t, s).

    In the direction of t the patch is the parabola (λt, λ²h). The distance is least where
    1/λ = 1 − 2 s·h/t·t + 2λ² h·h/t·t. Putting λ/(2 − λ) for λ², which has the same value and
    slope at 1, leaves a quadratic with one root in (0, 2]. That root is exact for a query on the
    patch, and keeps the foot of a very distant query near the centre.
    """
    tt = (along * along).sum(0) + _TINY
    m = _QUARTER - (across * height).sum(0) / tt
    square = torch.addcmul((height * height).sum(0) / tt, m, m)
    # 1 / (½ + m + √square). `sqrt` would wake torch's threads, which costs a small batch more.
    return (torch.addcmul(m, square, square.rsqrt()) + _HALF).reciprocal()


def orthonormalise(rows: Tensor) -> Tensor:
    """Gram-Schmidt on `(..., rows, features)`: each row keeps its side."""
    q, r = torch.linalg.qr(rows.mT)
    return torch.where(r.diagonal(dim1=-2, dim2=-1)[..., None] < 0, -q.mT, q.mT)
