"""Progress and notes on standard error, which leaves standard output to results."""

import os
from collections.abc import Iterable, Iterator
from threading import Lock
from typing import TypeVar

from rich import progress
from rich.console import Console

Item = TypeVar("Item")

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_bar = Lock()


def note(text: str) -> None:
    _console.print(text)


def shown(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """The items, with a progress bar if there is a terminal, and no other bar or rank has it."""
    wanted = _console.is_terminal and os.environ.get("LOCAL_RANK", "0") == "0" and total != 0
    if not (wanted and _bar.acquire(blocking=False)):
        yield from items
        return
    try:
        yield from progress.track(items, description, total, console=_console, transient=True)
    finally:
        _bar.release()
