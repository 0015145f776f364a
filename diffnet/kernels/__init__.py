"""The stages of a likelihood: the regression on the frames, the recursions over time, and noise.

The `plain` modules define them, and run wherever `cpu` (Numba) or `cuda` (Triton) does not.
"""

from diffnet.kernels.arguments import (
    START,
    Filtered,
    Filtering,
    Recursion,
    Regression,
    Residuals,
    Rollout,
)
from diffnet.kernels.operators import keyed_noise, particle_filter

__all__ = [
    "START", "Filtered", "Filtering", "Recursion", "Regression", "Residuals", "Rollout",
    "keyed_noise", "particle_filter",
]  # fmt: skip
