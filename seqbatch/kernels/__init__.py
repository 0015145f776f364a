"""What every fused recursion over a batch shares: the choice of kernel, threads and SIMD.

Importing this package loads neither Numba nor Triton; its modules do.
"""

from seqbatch.kernels.choice import kernel_name, triton_module
from seqbatch.kernels.record import note_kernel, recording_kernels
from seqbatch.kernels.verdicts import KernelWarning

__all__ = ["KernelWarning", "kernel_name", "note_kernel", "recording_kernels", "triton_module"]
