"""Smooth manifolds learned from points, as torch modules."""

from manifold.dimension import principal_values
from manifold.joint import classify, complete
from manifold.model import Manifold

__all__ = ["Manifold", "classify", "complete", "principal_values"]
