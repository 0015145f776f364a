"""Data that is read again for each pass over it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Reiterable(Generic[Item]):
    """Items that are made anew for each pass over them, and so are never all in memory."""

    make: Callable[[], Iterator[Item]]

    def __iter__(self) -> Iterator[Item]:
        return self.make()
