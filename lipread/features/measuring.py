"""Many clips, decoded in parallel workers and measured on a device."""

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
_AT_ONCE = 1 << 26  # numbers in the segments that a GPU measures together


class Take(NamedTuple):
    """One segment, measured."""

    batch: ClipBatch
    signature: Tensor
    bounds: tuple[float, float]
    spans: Sequence[Span] = ()  # of the clip whose speech it holds

    @classmethod
    def of(cls, features: Features, segment: Segment, spans: Sequence[Span] = ()) -> "Take":
        return cls(features.measure(segment), segment.signature, segment.bounds, spans)


def measured(
    features: Features, clips: Sequence[Clip], device: torch.device
) -> Iterator[tuple[Clip, Take | str]]:
    """Each clip with its take, or with why it cannot be read, in any order.

    Workers measure too, unless the features have a way to do so for many clips at once on a GPU.
    """
    together = device.type != "cpu" and type(features).measure_all is not Features.measure_all
    forks = threading.current_thread() is threading.main_thread()
    workers = min(torch.get_num_threads(), len(clips) // _CHUNK // 2) * forks
    chunks: DataLoader[Clip] = DataLoader(
        clips[1:],  # type: ignore[arg-type]
        _CHUNK,
        num_workers=workers * (workers > 1),
        collate_fn=partial(_read, features, not together),
        generator=torch.Generator(),  # or it would draw from the global one
    )
    waiting: list[tuple[Clip, Segment, list[Span]]] = []
    held = 0
    # The first clip is read here, so that the workers inherit the kernels that it loads.
    first = [_read(features, not together, [*clips[:1]])]
    results = (result for chunk in chain(first, chunks) for result in pickle.loads(chunk))
    with one_thread() if chunks.num_workers else nullcontext():  # the workers need the cores
        for number, (clip, result) in enumerate(zip(clips, results, strict=True), start=1):
            if isinstance(result, Take | str):
                yield clip, result
            else:
                segment, spans = result
                waiting.append((clip, segment, spans))
                held += segment.x.numel()
            if held >= _AT_ONCE or number == len(clips):
                batches = features.measure_all([segment for _, segment, _ in waiting], device)
                for (own, segment, spans), batch in zip(waiting, batches, strict=True):
                    yield own, Take(batch, segment.signature, segment.bounds, spans)
                waiting, held = [], 0


def _read(features: Features, measure: bool, clips: list[Clip]) -> bytes:
    """As bytes, for torch would share each small tensor through a file of its own."""
    results: list[Any] = []
    for clip in clips:
        try:
            found = features.source.take(clip)
            results.append(Take.of(features, *found) if measure else found)
        except (InputError, OSError) as error:
            results.append(one_line(error))
    pickler = pickle.Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = copyreg.dispatch_table | {Tensor: _as_array}
    pickler.dump(results)
    return file.getvalue()


def _as_array(tensor: Tensor) -> tuple[Any, ...]:
    """NumPy's arrays are pickled ten times as fast as tensors."""
    return torch.from_numpy, (tensor.numpy(force=True),)
