"""Labelled sequences, and ways to make training batches of them."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from seqbatch.checks import check_optional_tensors


class Examples(NamedTuple):
    x: Tensor  # (batch, frames, ...)
    targets: Tensor  # (batch,) class numbers, or (batch, classes) probabilities
    lengths: Tensor | None = None  # (batch,)
    times: Tensor | None = None  # (batch, frames)

    def to(self, device: torch.device) -> "Examples":
        check_optional_tensors(**self._asdict())
        return Examples._make(None if part is None else part.to(device) for part in self)


def shuffled_batches(
    examples: Examples, size: int, generator: torch.Generator | None = None
) -> Iterator[Examples]:
    """Endless batches, all of one shape, that go through the examples in a new order each time."""
    _check(examples)
    count = len(examples.x)
    if not count or size < 1 or any(part is not None and len(part) != count for part in examples):
        raise ValueError("batches need a size, some sequences, and a row of each part for each")
    order = torch.empty(0, dtype=torch.int64, device=examples.x.device)
    while True:
        while len(order) < size:
            order = torch.cat([order, torch.randperm(count, generator=generator).to(order)])
        rows, order = order[:size], order[size:]
        yield Examples._make(
            None if part is None else part.index_select(0, rows) for part in examples
        )


def mixup(examples: Examples, classes: int, generator: torch.Generator | None = None) -> Examples:
    """Blend each of some equally long sequences, and its target, with its neighbour in the batch.

    The neighbour's share is below a half and mostly small, as in Zhang and others' mixup.
    """
    _check(examples)
    x, targets = examples.x, examples.targets
    targets = targets if targets.is_floating_point() else one_hot(targets, classes).to(x.dtype)
    shares = x.new_empty(len(x), 1).uniform_(generator=generator).square() / 2
    x = x.lerp(x.roll(1, 0), shares.view(-1, *[1] * (x.ndim - 1)))
    return examples._replace(x=x, targets=targets.lerp(targets.roll(1, 0), shares))


def _check(examples: object) -> None:
    if not isinstance(examples, Examples):
        raise ValueError(f"examples must be Examples(x, targets), not {type(examples).__name__}")
    check_optional_tensors(**examples._asdict())
