"""From the arguments of the inference functions to the flat layout that the kernels take."""

import math
from typing import Any

import torch
from torch import Tensor

from hmm.kernels.operands import LENGTH_DTYPES, Operands
from seqbatch import check_lengths, frame_mask
from seqbatch.checks import check_length_shape, check_optional_tensors, converted


def as_operands(
    initial: Tensor,
    transition: Tensor,
    emission: Tensor,
    lengths: Tensor | None,
    final: Tensor | None,
) -> tuple[Operands, tuple[int, ...]]:
    """Check shapes, and broadcast and flatten the model dimensions. Also returns what they were."""
    check_optional_tensors(
        log_initial=initial, log_transition=transition, log_emission=emission, log_final=final
    )
    if emission.ndim < 3 or emission.shape[-1] == 0:
        raise ValueError(
            f"log_emission must be (..., batch, frames, states), not {tuple(emission.shape)}"
        )
    (batch, _, states), device = emission.shape[-3:], emission.device
    given = {"initial": (initial, 1), "transition": (transition, 2)}
    if final is not None:
        given["final"] = final, 1
    for name, (tensor, rank) in given.items():
        if tensor.shape[-rank:] != (states,) * rank:
            raise ValueError(
                f"log_{name} must end in {(states,) * rank} for emissions of {states} states, "
                f"but is {tuple(tensor.shape)}"
            )
    given["emission"] = emission, 3
    doubles = torch.float64 in [tensor.dtype for tensor, _ in given.values()]
    dtype = torch.float64 if doubles else torch.float32
    if lengths is not None:
        lengths = converted(lengths, "lengths", device=device)
        check_length_shape(lengths, batch)
        given["lengths"] = lengths if lengths.dtype in LENGTH_DTYPES else lengths.long(), 1

    models = broadcast_models(*[t.shape[:-rank] for t, rank in given.values() if t.ndim > rank])
    flat: dict[str, Any] = dict.fromkeys(Operands._fields)
    for name, (tensor, rank) in given.items():
        if name != "lengths" and (tensor.dtype != dtype or tensor.device != device):
            tensor = tensor.to(device, dtype)
        if models:
            shape = tensor.shape[-rank:]
            flat[name] = tensor.expand(*models, *shape).reshape(math.prod(models), *shape)
        else:
            flat[name] = tensor.unsqueeze(0)
    return Operands(*flat.values()), models


def broadcast_models(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """`torch.broadcast_shapes`, which would load SymPy on its first call."""
    result = []
    for axis in range(-max([0] + [len(shape) for shape in shapes]), 0):
        sizes = [shape[axis] for shape in shapes if len(shape) >= -axis and shape[axis] != 1]
        if any(size != sizes[0] for size in sizes):
            listed = " and ".join(str(tuple(shape)) for shape in shapes if shape)
            raise ValueError(f"the model dimensions {listed} do not broadcast")
        result.append(sizes[0] if sizes else 1)
    return tuple(result)


def refuse_bad_values(operands: Operands) -> None:
    """Name what makes a sequence score NaN, if anything does."""
    for name, weights in zip(Operands._fields[:3], operands, strict=False):
        if weights is not None and not (peak := weights.detach().max().item()) < math.inf:
            raise ValueError(
                f"log_{name} holds {peak}; only -inf is allowed, for what is forbidden"
            )
    peaks = operands.emission.detach().amax(-1)
    wrong = ~(peaks < math.inf)
    if operands.lengths is not None:
        check_lengths(operands.lengths, *peaks.shape[1:])
        wrong &= frame_mask(operands.lengths, peaks.shape[2])
    for model, sequence, frame in wrong.nonzero()[:1].tolist():
        value = peaks[model, sequence, frame].item()
        raise ValueError(f"log_emission is {value} in sequence {sequence}, at frame {frame}")
