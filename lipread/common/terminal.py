"""Progress and notes on standard error, which leaves standard output to results."""

import os
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich import progress
from rich.console import Console

Item = TypeVar("Item")

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def note(text: str) -> None:
    _console.print(text)


def shown(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """The items, with a progress bar if there is a terminal. Ranks leave it to the first."""
    if not _console.is_terminal or os.environ.get("LOCAL_RANK", "0") != "0":
        return iter(items)
    return iter(progress.track(items, description, total, console=_console, transient=True))
