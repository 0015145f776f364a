"""Which kernels really ran in a piece of work. Threads keep records of their own."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch


class KernelRecord(set[str]):
    def __str__(self) -> str:
        """Such as "numba", or "torch+triton" for a mix. Work that used no kernel is "torch"."""
        return "+".join(sorted(self)) or "torch"


_record: ContextVar[KernelRecord | None] = ContextVar("kernel_record", default=None)


def note_kernel(name: str) -> None:
    """Call it with "numba", "triton" or "torch" wherever one of them runs."""
    if (record := _record.get()) is not None:
        record.add(name)


@contextmanager
def recording_kernels() -> Iterator[KernelRecord]:
    """The kernels that this thread runs meanwhile, in its backward passes too."""
    record = KernelRecord()
    token = _record.set(record)
    try:
        # Autograd would run every thread's CUDA backward passes on one thread of its own.
        with torch.autograd.set_multithreading_enabled(False):
            yield record
    finally:
        _record.reset(token)
        for name in record:  # for a record that encloses this one
            note_kernel(name)
