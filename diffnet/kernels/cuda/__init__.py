"""The particle filter and the noise in Triton. `diffnet.likelihood.cuda` has eqs. 8 and 15."""

from diffnet.kernels.cuda.filter import run_filter
from diffnet.kernels.cuda.noise import fill_noise
from diffnet.kernels.cuda.probes import filter_verified, noise_verified

# Whether each function may run, from the tensors that decide its variant.
VERIFIED = {"fill_noise": noise_verified, "run_filter": filter_verified}

__all__ = ["VERIFIED", "fill_noise", "run_filter"]
