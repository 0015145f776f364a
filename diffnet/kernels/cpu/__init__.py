"""The particle filter and the noise in Numba. `diffnet.likelihood.cpu` has eqs. 8 and 15."""

from diffnet.kernels.cpu.filter import run_filter
from diffnet.kernels.cpu.noise import fill_noise

__all__ = ["fill_noise", "run_filter"]
