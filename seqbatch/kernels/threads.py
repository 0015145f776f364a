"""Serial Numba kernels, run in chunks on as many threads as torch uses.

Numba's own `parallel=True` kills forked DataLoader workers and resets torch's thread count.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import numba
import torch

# Fused multiply-adds only: the other fast-math flags assume that nothing is infinite.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}

# Roughly the arithmetic operations that take as long as waking another thread.
_WORK_WORTH_A_THREAD = 2_000_000
_CHUNKS_A_THREAD = 4


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep the machine code for later processes."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the install nor the user's cache folder can be written
        return numba.njit(**_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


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

    pool = _pool(os.getpid(), torch.get_num_threads() - 1)
    others = [pool.submit(drain) for _ in range(threads - 1)]
    drain()
    for other in others:
        if not other.cancel():
            other.result()


@lru_cache(maxsize=1)
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Keyed by process, because a fork inherits the pool but not its threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="seqbatch")
