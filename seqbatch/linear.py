"""Products with a tall matrix, such as all the frames of a batch.

On a CPU, in float32 and with no gradient, they run in Numba. Torch's BLAS takes up to three times
as long on AMD's processors.
"""

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from seqbatch.checks import may_wait
from seqbatch.kernels import kernel_name

_MOST_NUMBERS = 1 << 18  # in a matrix that stays in the cache
_PART = 4096  # rows whose products one thread sums


def project(x: Tensor, matrix: Tensor, mean: Tensor | None = None) -> Tensor:
    """(x − mean) @ matrix, at the precision of `x`."""
    matrix, centre = matrix.to(x), x.new_zeros(len(matrix)) if mean is None else mean.to(x)
    fits = x.ndim > 1 and x.shape[-1:] == matrix.shape[:-1] == centre.shape
    if not (fits and matrix.numel() <= _MOST_NUMBERS and _is_fused(x, matrix, centre)):
        return (x if mean is None else x - centre) @ matrix
    from seqbatch.kernels.linear import run_project

    out = x.new_empty(*x.shape[:-1], matrix.shape[1])
    run_project(x.flatten(0, -2), centre, matrix, out.flatten(0, -2))
    return out


def gram(rows: Tensor) -> Tensor:
    """rowsᵀ @ rows."""
    if not _is_fused(rows):
        return rows.T @ rows
    from seqbatch.kernels.linear import run_lower_grams

    parts = rows.new_empty(-(-len(rows) // _PART), rows.shape[1], rows.shape[1])
    run_lower_grams(rows, _PART, parts)
    lower = parts.sum(0)
    return lower.tril() + lower.tril(-1).T


def _is_fused(x: Tensor, *others: Tensor) -> bool:
    if x.dtype != torch.float32 or kernel_name(x.device) != "numba" or not may_wait(x):
        return False
    return all(tensor.numel() and not _has_derivative(tensor) for tensor in (x, *others))


def _has_derivative(x: Tensor) -> bool:
    return x.requires_grad or unpack_dual(x).tangent is not None
