"""Which states may come first, follow each other and come last."""

from typing import NamedTuple

import torch
from torch import Tensor


class Topology(NamedTuple):
    """The probabilities that an `HMM` starts from. Zeros are forbidden, and stay so in training.

    Rows are scaled to sum to one, so ones and zeros are enough.
    """

    initial: Tensor  # (..., states)
    transition: Tensor  # (..., states, states); [i, j] is from state i to state j
    final: Tensor | None = None  # (..., states): a fixed weight on the last state; not scaled


def fully_connected(states: int) -> Topology:
    """Any state may come first, and may follow any other."""
    return Topology(torch.ones(states), torch.ones(states, states))


def left_right(states: int, jump: int = 1, must_finish: bool = False) -> Topology:
    """Start in state 0, then stay or move on by up to `jump` states.

    With `must_finish`, paths have to end in the last state, so short sequences may have none.
    """
    if states < 1 or jump < 1:
        raise ValueError(f"states and jump must be at least 1, not {states} and {jump}")
    one_hot = torch.eye(states)
    transition = torch.ones(states, states).triu().tril(jump)
    return Topology(one_hot[0], transition, one_hot[-1] if must_finish else None)


def checked(topology: Topology) -> tuple[Tensor, Tensor, Tensor]:
    """The three parts as floats of one precision, or a refusal."""
    initial, transition = torch.as_tensor(topology.initial), torch.as_tensor(topology.transition)
    final = torch.ones_like(initial) if topology.final is None else torch.as_tensor(topology.final)
    dtype = torch.promote_types(transition.dtype, torch.get_default_dtype())
    states = transition.shape[-1:]
    parts = []
    for name, part, shape in zip(
        Topology._fields, (initial, transition, final), (states, states * 2, states), strict=True
    ):
        if part.ndim == 0 or part.shape[-len(shape) :] != shape:
            raise ValueError(f"{name} must end in {tuple(shape)}, but is {tuple(part.shape)}")
        part = part.to(dtype)
        if not ((part >= 0) & part.isfinite()).all() or not (part.sum(-1) > 0).all():
            raise ValueError(f"{name} must hold probabilities, with one above zero in each row")
        parts.append(part)
    return parts[0], parts[1], parts[2]
