"""Triton kernels: `small` for models that fit in registers, and `large` for the rest."""
