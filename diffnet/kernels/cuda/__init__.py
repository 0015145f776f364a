"""The particle filter and the noise in Triton. `diffnet.likelihood.cuda` has eqs. 8 and 15."""

from diffnet.kernels.cuda.filter import run_filter
from diffnet.kernels.cuda.noise import fill_noise

__all__ = ["fill_noise", "run_filter"]
