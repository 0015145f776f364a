"""The kernels in Numba."""

from diffnet.kernels.cpu.filter import run_filter
from diffnet.kernels.cpu.noise import fill_noise
from diffnet.kernels.cpu.regression import products, residuals
from diffnet.kernels.cpu.rollout import run_rollout

__all__ = ["fill_noise", "products", "residuals", "run_filter", "run_rollout"]
