"""Smooth manifolds learned from points, as torch modules."""

from manifold.model import Manifold

__all__ = ["Manifold"]
