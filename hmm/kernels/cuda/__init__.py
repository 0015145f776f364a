"""Triton kernels: `small` for models that fit in registers, and `large` for the rest.

`variants` chooses between them, and `probe` checks each variant on its first use.
"""
