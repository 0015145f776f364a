"""Folds side by side on threads, so that none waits for another's launches or idle cores."""

import ctypes
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from contextvars import copy_context

import torch

from seqbatch.kernels.streams import own_stream

_MOST_AT_ONCE = 4  # each holds its own memory, and all share Python's interpreter


def most_at_once(folds: int, device: torch.device) -> int:
    lanes = _MOST_AT_ONCE if device.type == "cuda" else torch.get_num_threads()
    return min(folds, lanes, _MOST_AT_ONCE)


def overlapped(
    work: Callable[[int], None], folds: Sequence[int], device: torch.device, at_once: int
) -> Iterator[None]:
    """Yields as each fold ends. A fold has a share of the cores, and a CUDA stream of its own.

    The first error, or an interruption, stops the folds that are at work.
    """
    if at_once <= 1:
        yield from map(work, folds)
        return
    cores, context, busy = torch.get_num_threads(), copy_context(), set[int]()
    if device.type == "cuda":
        torch.ones(1, 1, device=device).inverse()  # torch's lazy loading of linalg has no lock
        torch.cuda.synchronize(device)  # the new streams will read what this one has written

    def start() -> None:
        torch.set_num_threads(max(1, cores // at_once))
        if device.type == "cuda":
            torch.cuda.set_device(device)

    def run(fold: int) -> None:
        busy.add(threading.get_ident())
        try:
            with _on_own_stream(device):
                context.copy().run(work, fold)
        finally:
            busy.remove(threading.get_ident())

    pool = ThreadPoolExecutor(at_once, initializer=start)
    try:
        for future in as_completed([pool.submit(run, fold) for fold in folds]):
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for thread in busy.copy():
            _interrupt(thread)
        pool.shutdown()
        torch.set_num_threads(cores)


@contextmanager
def _on_own_stream(device: torch.device) -> Iterator[None]:
    if device.type != "cuda":
        yield
        return
    with own_stream(device) as stream, torch.cuda.stream(stream):
        yield


def _interrupt(thread: int) -> None:
    """Only the main thread hears Ctrl-C, and a fold may have hours to go."""
    interruption = ctypes.py_object(KeyboardInterrupt)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), interruption)
