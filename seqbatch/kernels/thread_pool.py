"""Run a Python function on every one of torch's CPU threads at once.

After each torch operation its OpenMP threads spin for some milliseconds, waiting for the next.
Threads of our own would have to share the cores with them, and run at half speed. So the spinning
threads themselves get the work, wherever torch's OpenMP library offers GCC's entry point.
"""

import ctypes
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache

import torch

_PARALLEL = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def on_all_threads(job: Callable[[], None]) -> None:
    """Call `job` up to once a thread, this one included. It should release the GIL."""
    threads = torch.get_num_threads()
    if _PARALLEL is None:
        others = [_pool(os.getpid(), threads).submit(job) for _ in range(threads - 1)]
        job()
        for other in others:
            other.result()
        return

    errors: list[BaseException] = []

    def guarded(_: int | None) -> None:
        try:
            job()
        except BaseException as error:  # it cannot unwind through C
            errors.append(error)

    _PARALLEL(_Callback(guarded), None, threads, 0)
    if errors:
        raise errors[0]


@contextmanager
def one_thread() -> Iterator[None]:
    """Within it, torch's operations use only the calling thread, so no other one spins."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@lru_cache(maxsize=1)
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Keyed by process, because a fork inherits the pool but not its threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="seqbatch")
