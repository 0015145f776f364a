"""Serial Numba kernels, run in chunks on as many threads as torch uses.

Numba's own `parallel=True` kills forked DataLoader workers and resets torch's thread count.
"""

from collections.abc import Callable
from typing import Any

import numba
import torch

from seqbatch.kernels.sources import source_digest
from seqbatch.kernels.thread_pool import on_all_threads

# Fused multiply-adds only: the other fast-math flags assume that nothing is infinite.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}

# Roughly the arithmetic operations that take as long as waking another thread.
_WORK_WORTH_A_THREAD = 2_000_000
_CHUNKS_A_THREAD = 4


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls, and keep the machine code for later processes."""
    try:
        compiled = numba.njit(cache=True, **_OPTIONS, **options)(function)
    except RuntimeError:  # neither the install nor the user's cache folder can be written
        return numba.njit(**_OPTIONS, **options)(function)
    # Numba watches only the kernel's own file, and so would miss an edit to what it inlines.
    compiled._cache._cache_file._source_stamp = source_digest(function.__module__)
    return compiled


def borrowing_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` that allocates no arrays, and so need not count references to them."""
    return kernel(function, _nrt=False, no_cfunc_wrapper=True)


def helper(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that only kernels call."""
    unwrapped = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(**unwrapped, **_OPTIONS, **options)(function)


def borrowing_helper(function: Callable[..., Any]) -> Any:
    """A `helper` that allocates no arrays."""
    return helper(function, _nrt=False)


def inline(function: Callable[..., Any]) -> Any:
    """A `helper` that becomes a part of its caller."""
    return helper(function, forceinline=True)


def run_in_chunks(function: Callable[..., None], count: int, work: int, *arguments: Any) -> None:
    """Call `function(start, stop, *arguments)` on ranges that cover `range(count)`.

    `work` estimates the whole job's arithmetic operations; a small job stays on this thread.
    """
    threads = min(torch.get_num_threads(), count, work // _WORK_WORTH_A_THREAD)
    if threads <= 1:
        function(0, count, *arguments)
        return
    size = -(-count // (threads * _CHUNKS_A_THREAD))
    starts = iter(range(0, count, size))

    def drain() -> None:
        for start in starts:
            function(start, min(start + size, count), *arguments)

    on_all_threads(drain)
