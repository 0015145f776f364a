"""Eqs. 8 and 15 in five Triton kernels: two for the value, and up to three for the gradient.

A launch costs more than a small network's arithmetic, so the kernels also do all that surrounds
the recursion. No path is stored: the gradient draws them again from the seed.
"""

from diffnet.likelihood.cuda.launches import Kernels
from diffnet.likelihood.cuda.probe import verified
from diffnet.likelihood.cuda.sizes import supports

__all__ = ["Kernels", "supports", "verified"]
