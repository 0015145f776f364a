"""The two large products in fitting a projection, which most of a fold's arithmetic is.

On a CPU they run in Numba. Torch's BLAS takes up to three times as long on AMD's processors.
"""

import torch
from torch import Tensor

from seqbatch.kernels import kernel_name

_PART = 4096  # rows whose products one thread sums


def affine(x: Tensor, mean: Tensor, matrix: Tensor) -> Tensor:
    """(x − mean) @ matrix, at the precision of `x`."""
    mean, matrix = mean.to(x), matrix.to(x)
    if not _is_fused(x, mean, matrix):
        return (x - mean) @ matrix
    from lipread.features.linear_kernels import run_affine

    out = x.new_empty(*x.shape[:-1], matrix.shape[1])
    run_affine(x.flatten(0, -2), mean, matrix, out.flatten(0, -2))
    return out


def gram(rows: Tensor) -> Tensor:
    """rowsᵀ @ rows."""
    if not _is_fused(rows):
        return rows.T @ rows
    from lipread.features.linear_kernels import run_lower_grams

    parts = rows.new_empty(-(-len(rows) // _PART), rows.shape[1], rows.shape[1])
    run_lower_grams(rows, _PART, parts)
    lower = parts.sum(0)
    return lower.tril() + lower.tril(-1).T


def _is_fused(x: Tensor, *others: Tensor) -> bool:
    is_plain = any(tensor.requires_grad or not tensor.numel() for tensor in (x, *others))
    return x.dtype == torch.float32 and not is_plain and kernel_name(x.device) == "numba"
