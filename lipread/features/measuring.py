"""Many clips, decoded and measured in parallel workers."""

import copyreg
import io
import pickle
import threading
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from lipread.corpora import Clip
from lipread.errors import InputError, one_line
from lipread.features.base import Features
from lipread.features.batches import ClipBatch
from lipread.segments import Segment, Span
from seqbatch.kernels.thread_pool import one_thread

_CHUNK = 16  # clips that a worker reads at a time


class Take(NamedTuple):
    """One segment, measured."""

    batch: ClipBatch
    signature: Tensor
    bounds: tuple[float, float]
    spans: Sequence[Span] = ()  # of the clip whose speech it holds

    @classmethod
    def of(cls, features: Features, segment: Segment, spans: Sequence[Span] = ()) -> "Take":
        return cls(features.measure(segment), segment.signature, segment.bounds, spans)


def measured(features: Features, clips: Sequence[Clip]) -> Iterator[tuple[Clip, Take | str]]:
    """Each clip with its take, or with why it cannot be read."""
    forks = threading.current_thread() is threading.main_thread()
    workers = min(torch.get_num_threads(), len(clips) // _CHUNK // 2) * forks
    chunks: DataLoader[Clip] = DataLoader(
        clips[1:],  # type: ignore[arg-type]
        _CHUNK,
        num_workers=workers * (workers > 1),
        collate_fn=partial(_read, features),
        generator=torch.Generator(),  # or it would draw from the global one
    )
    # The first clip is read here, so that the workers inherit the kernels that it loads.
    first = [_read(features, [*clips[:1]])]
    results = (result for chunk in chain(first, chunks) for result in pickle.loads(chunk))
    with one_thread() if chunks.num_workers else nullcontext():  # the workers need the cores
        yield from zip(clips, results, strict=True)


def _read(features: Features, clips: list[Clip]) -> bytes:
    """As bytes, for torch would share each small tensor through a file of its own."""
    results: list[Take | str] = []
    for clip in clips:
        try:
            results.append(Take.of(features, *features.source.take(clip)))
        except (InputError, OSError) as error:
            results.append(one_line(error))
    pickler = pickle.Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = copyreg.dispatch_table | {Tensor: _as_array}
    pickler.dump(results)
    return file.getvalue()


def _as_array(tensor: Tensor) -> tuple[Any, ...]:
    """NumPy's arrays are pickled ten times as fast as tensors."""
    return torch.from_numpy, (tensor.numpy(force=True),)
