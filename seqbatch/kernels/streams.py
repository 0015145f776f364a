"""CUDA streams that no two jobs share.

`torch.cuda.Stream()` deals out a pool of 32 in turn, whether or not they are in use. Work that
another thread puts on a stream during its capture would become part of the graph.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import torch

_POOL = 32
_streams: dict[torch.device, list[torch.cuda.Stream]] = {}
_in_use: set[torch.cuda.Stream] = set()
_lock = Lock()


@contextmanager
def own_stream(device: torch.device) -> Iterator[torch.cuda.Stream]:
    """A stream of `device` that nobody else is given meanwhile."""
    if device.index is None:
        device = torch.device(device.type, torch.cuda.current_device())
    with _lock:
        stream = _free_stream(device)
        _in_use.add(stream)
    try:
        yield stream
    finally:
        _in_use.discard(stream)


def _free_stream(device: torch.device) -> torch.cuda.Stream:
    """An earlier one if possible, because torch keeps freed memory for each stream apart."""
    known = _streams.setdefault(device, [])
    for stream in known:
        if stream not in _in_use:
            return stream
    for _ in range(_POOL):
        if (stream := torch.cuda.Stream(device)) not in known:
            known.append(stream)
            return stream
    raise RuntimeError(
        f"all {len(known)} of torch's streams on {device} are taken: run fewer fits at once"
    )
