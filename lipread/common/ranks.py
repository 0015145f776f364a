"""The processes that `torchrun` starts for one run. A process on its own has the group None."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

import torch
from torch import distributed

from lipread.errors import InputError
from seqbatch.ranks import Group, gathered

Item = TypeVar("Item")
Result = TypeVar("Result")

# A rank may wait long for another to read its clips. If one dies, torchrun stops the rest.
_PATIENCE = timedelta(days=7)


def launched() -> bool:
    """Whether this process is one of several that `torchrun` has started."""
    return distributed.is_torchelastic_launched() and int(os.environ["WORLD_SIZE"]) > 1


@contextmanager
def joined(device: torch.device) -> Iterator[Group]:
    """The group of all the ranks, with this one's device made the current one."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if not launched():
        yield None
        return
    # Ranks send only small sums, and NCCL would refuse two that share a GPU.
    distributed.init_process_group("gloo", timeout=_PATIENCE)
    try:
        yield distributed.group.WORLD
    finally:
        distributed.destroy_process_group()


def own_device(name: str) -> str:
    """Under `torchrun`, the ranks of a machine take its GPUs in turn, unless one is named."""
    if name in ("auto", "cuda") and launched() and torch.cuda.is_available():
        return f"cuda:{int(os.environ['LOCAL_RANK']) % torch.cuda.device_count()}"
    return name


def rank_in(group: Group) -> int:
    return 0 if group is None else group.rank()


def share(items: Sequence[Item], group: Group) -> Sequence[Item]:
    """This rank's turns at the items."""
    return items if group is None else items[group.rank() :: group.size()]


def from_each(work: Callable[[], Result], group: Group) -> list[Result]:
    """Every rank's result. What one rank refuses, all do, so none is left waiting for it."""
    outcome: Result | Exception
    try:
        outcome = work()
    except (InputError, OSError) as error:
        outcome = error
    results = []
    for result in gathered(outcome, group):
        if isinstance(result, Exception):
            raise result
        results.append(result)
    return results


def by_first(work: Callable[[], Result], group: Group) -> Result:
    """The result of work that only the first rank does, such as writing."""
    return from_each(lambda: [] if rank_in(group) else [work()], group)[0][0]


def by_all(
    work: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item], group: Group
) -> list[Result]:
    """A result for each item, in order, from ranks that each do their share."""
    parts = from_each(lambda: work(share(items, group)), group)
    return [parts[place % len(parts)][place // len(parts)] for place in range(len(items))]
