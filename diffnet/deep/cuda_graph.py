"""A training step as one CUDA graph."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock

import torch
from torch import Tensor

from diffnet.deep.examples import Examples
from seqbatch.kernels.streams import own_stream

_WARM_UP = 3  # ordinary steps, which compile and check kernels and make the optimisers' state
_ONE_CAPTURE = Lock()  # torch allows no more at a time in a process


@contextmanager
def graphed(
    step: Callable[[Examples], Tensor], generator: torch.Generator | None, device: torch.device
) -> Iterator["GraphedStep"]:
    """Torch captures, and keeps a graph's seeds, on the current device: make that the model's."""
    with torch.cuda.device(device), own_stream(device) as stream:
        yield GraphedStep(step, generator, stream)


class GraphedStep:
    """Replays `step` for batches shaped like the first. Any others take ordinary steps."""

    def __init__(
        self,
        step: Callable[[Examples], Tensor],
        generator: torch.Generator | None,
        stream: torch.cuda.Stream,
    ) -> None:
        self.step, self.calls = step, 0
        self.stream, self.graph = stream, torch.cuda.CUDAGraph()
        if generator is not None:  # so that each replay draws new numbers
            self.graph.register_generator_state(generator)

    def __call__(self, batch: Examples) -> Tensor:
        if not self.calls:
            self.inputs = Examples._make(None if part is None else part.clone() for part in batch)
        caller = torch.cuda.current_stream(self.stream.device)
        self.stream.wait_stream(caller)
        with torch.cuda.stream(self.stream):
            fits = _shapes(batch) == _shapes(self.inputs)
            self.calls += fits
            loss = self._replay(batch) if fits and self.calls > _WARM_UP else self.step(batch)
        caller.wait_stream(self.stream)
        return loss.clone()

    def _replay(self, batch: Examples) -> Tensor:
        for kept, part in zip(self.inputs, batch, strict=True):
            if kept is not None and part is not None:
                kept.copy_(part)
        if self.calls == _WARM_UP + 1:
            capture = torch.cuda.graph(self.graph, None, self.stream, "thread_local")
            with _ONE_CAPTURE, capture:
                self.loss = self.step(self.inputs)
        self.graph.replay()
        return self.loss


def _shapes(batch: Examples) -> list[torch.Size | None]:
    return [None if part is None else part.shape for part in batch]
