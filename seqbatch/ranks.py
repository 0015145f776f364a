"""Sums over sequences that are shared among the ranks of a `torch.distributed` group.

Every rank of the group must make the same calls in the same order. A group of None stands for a
process that works alone, and costs nothing.
"""

from typing import Any, TypeAlias, TypeVar

import torch
from torch import Tensor, distributed, nn

Group: TypeAlias = distributed.ProcessGroup | None
Value = TypeVar("Value")


def summed(value: Value, group: Group) -> Value:
    """The sum over all ranks of a tensor, or of each tensor in nested lists and named tuples."""
    if group is None:
        return value
    parts: Any = value
    if isinstance(parts, Tensor):
        with torch.inference_mode(False):  # the sum is written by a thread outside that mode
            parts = parts.detach().clone(memory_format=torch.contiguous_format)
            distributed.all_reduce(parts, group=group)
        return parts
    return getattr(parts, "_make", type(parts))(summed(part, group) for part in parts)


def gathered(value: Value, group: Group) -> list[Value]:
    """Every rank's value, in the order of the ranks. Tensors in it should be on the CPU."""
    if group is None:
        return [value]
    values = [value] * group.size()
    with torch.inference_mode(False):
        distributed.all_gather_object(values, value, group=group)
    return values


@torch.no_grad()
def copy_first(state: Tensor | nn.Module, group: Group) -> None:
    """Overwrite a tensor, or a module's parameters and buffers, with the first rank's."""
    if group is None:
        return
    for tensor in [state] if isinstance(state, Tensor) else state.state_dict().values():
        first = tensor.contiguous()
        distributed.broadcast(first, group=group, group_src=0)
        tensor.copy_(first)
