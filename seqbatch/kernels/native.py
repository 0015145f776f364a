"""`Lanes` that fill one of this processor's vector registers: 16 with AVX-512, and otherwise 8.

Kernels that are built on `matrices` use these. With lanes of two registers each, the sums of a
product's tile would not fit.
"""

from numba.core.registry import cpu_target

from seqbatch.kernels import lanewise, simd

LANES = 16 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 8

load, load_first = simd.load_of(LANES), lanewise.load_first_of(LANES)
zero_like, full_like = simd.zero_like_of(LANES), lanewise.full_like_of(LANES)
broadcast = lanewise.broadcast_of(LANES)
