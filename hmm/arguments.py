"""From the arguments of the inference functions to the flat layout that the kernels take."""

import math

import torch
from torch import Tensor

from hmm.kernels import Chains
from seqbatch import check_lengths, frame_mask


def as_chains(
    initial: Tensor,
    transition: Tensor,
    emission: Tensor,
    lengths: Tensor | None,
    final: Tensor | None,
) -> tuple[Chains, tuple[int, ...]]:
    """Check, broadcast and flatten the model dimensions. Also returns what they were."""
    if emission.ndim < 3 or emission.shape[-1] == 0:
        raise ValueError(
            f"log_emission must be (..., batch, frames, states), not {tuple(emission.shape)}"
        )
    batch, frames, states = emission.shape[-3:]
    _check_weights("log_initial", initial, (states,))
    _check_weights("log_transition", transition, (states, states))
    if final is None:
        final = initial.new_zeros(states)
    else:
        _check_weights("log_final", final, (states,))
    if lengths is None:
        lengths = torch.full((batch,), frames, device=emission.device)
    else:
        lengths = torch.as_tensor(lengths, device=emission.device)
        check_lengths(lengths, batch, frames)

    given = [(initial, 1), (transition, 2), (final, 1), (emission, 3), (lengths, 1)]
    models = broadcast_models(*(tensor.shape[:-own] for tensor, own in given))
    doubles = any(tensor.dtype == torch.float64 for tensor, _ in given)
    dtypes = [torch.float64 if doubles else torch.float32] * 4 + [torch.int64]
    flat = []
    for (tensor, own), dtype in zip(given, dtypes, strict=True):
        shape = tensor.shape[-own:]
        tensor = tensor.to(emission.device, dtype)
        flat.append(tensor.expand(*models, *shape).reshape(math.prod(models), *shape))
    return Chains(*flat), models


def broadcast_models(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """`torch.broadcast_shapes`, which would load SymPy on its first call."""
    result = []
    for axis in range(-max(len(shape) for shape in shapes), 0):
        sizes = [shape[axis] for shape in shapes if len(shape) >= -axis and shape[axis] != 1]
        if any(size != sizes[0] for size in sizes):
            listed = " and ".join(str(tuple(shape)) for shape in shapes if shape)
            raise ValueError(f"the model dimensions {listed} do not broadcast")
        result.append(sizes[0] if sizes else 1)
    return tuple(result)


def refuse_bad_emissions(chains: Chains) -> None:
    """Name the first NaN or +inf inside a sequence, if there is one."""
    inside = frame_mask(chains.lengths, chains.emission.shape[2])
    peaks = chains.emission.detach().amax(-1)
    for model, sequence, frame in (inside & ~(peaks < math.inf)).nonzero()[:1].tolist():
        value = peaks[model, sequence, frame].item()
        raise ValueError(f"log_emission is {value} in sequence {sequence}, at frame {frame}")


def _check_weights(name: str, weights: Tensor, shape: tuple[int, ...]) -> None:
    if weights.shape[-len(shape) :] != shape:
        raise ValueError(
            f"{name} must end in {shape} for emissions of {shape[0]} states, "
            f"but is {tuple(weights.shape)}"
        )
    if torch.compiler.is_compiling() or weights.numel() == 0:
        return
    if not (peak := weights.detach().max().item()) < math.inf:
        raise ValueError(f"{name} holds {peak}; only -inf is allowed, for what is forbidden")
