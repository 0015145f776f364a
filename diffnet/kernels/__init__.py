"""The recursions over time: Triton on CUDA, Numba on the CPU.

`plain` and `plain_filter` define what they compute, and run on every other device.
"""

from diffnet.kernels.arguments import START, Filtered, Filtering, Recursion, Rollout
from diffnet.kernels.operators import keyed_noise, particle_filter, rollout

__all__ = [
    "START",
    "Filtered",
    "Filtering",
    "Recursion",
    "Rollout",
    "keyed_noise",
    "particle_filter",
    "rollout",
]
