"""What the operators are given, and the checks that keep every kernel inside its tensors."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hmm.kernels.chains import Chains, last_frames
from seqbatch.checks import may_wait


class Operands(NamedTuple):
    """`Chains` as they are given: with any strides and values, and with defaults left out."""

    initial: Tensor
    transition: Tensor
    final: Tensor | None
    emission: Tensor
    lengths: Tensor | None

    def check(self, weights: Tensor | None = None, uniform: Tensor | None = None) -> None:
        """Refuse shapes, dtypes and devices that do not go together."""
        emission = self.emission
        dtype, device = emission.dtype, emission.device
        if emission.ndim != 4 or not emission.shape[3] or dtype not in _FLOATS:
            raise ValueError(
                "emission must be float32 or float64 of shape (models, batch, frames, states), "
                f"not {dtype} of shape {tuple(emission.shape)}"
            )
        models, batch, frames, states = emission.shape
        for name, tensor, shape in (
            ("initial", self.initial, (models, states)),
            ("transition", self.transition, (models, states, states)),
            ("final", self.final, (models, states)),
            ("lengths", self.lengths, (models, batch)),
            ("weights", weights, (models, batch)),
            ("uniform", uniform, (models, batch, frames)),
        ):
            dtypes = LENGTH_DTYPES if name == "lengths" else (dtype,)
            if tensor is not None and (
                tensor.shape != shape or tensor.dtype not in dtypes or tensor.device != device
            ):
                raise ValueError(
                    f"{name} must be {dtypes[0]} of shape {shape} on {device}, "
                    f"not {tensor.dtype} of shape {tuple(tensor.shape)} on {tensor.device}"
                )

    def as_chains(self) -> tuple[Chains, Tensor | None]:
        """Contiguous chains, and which sequences are valid, if in doubt. The others are emptied."""
        initial, transition, final, emission, lengths = self
        models, batch, frames, _ = emission.shape
        peak, valid = initial.amax(1) + transition.amax((1, 2)), None
        if final is None:
            final = torch.zeros_like(initial)
        else:
            peak += final.amax(1)
        if lengths is None:
            lengths = fitting = emission.new_full((models, batch), frames, dtype=torch.int64)
        else:
            fitting = lengths.clamp(0, frames)
        if not (may_wait(peak) and sum(peak.tolist()) < math.inf and fitting.equal(lengths)):
            valid = (peak < math.inf)[:, None] & (fitting == lengths)
            lengths = lengths * valid
        tensors = initial, transition, final, emission, lengths.long()
        return Chains(*(tensor.detach().contiguous() for tensor in tensors)), valid


_FLOATS = torch.float32, torch.float64
LENGTH_DTYPES = torch.int64, torch.int32


def run_on_chains(
    kernels: Any, name: str, operands: Operands, *rest: Tensor, **options: Any
) -> tuple[Tensor, ...]:
    """The operator `name`, by a module of `kernels` that take valid `Chains`, as `plain` does."""
    chains, valid = operands.as_chains()
    rest = tuple(tensor.detach().contiguous() for tensor in rest)
    if name == "smooth":
        rest = (chains.emission.new_ones(chains.emission.shape[:2]),)
    function = getattr(kernels, "smooth" if name == "gradient" else name)
    with np.errstate(invalid="ignore", over="ignore"):  # in the layout of a model that is not valid
        scores, *others = function(chains, *rest, **options)
    if name == "gradient":
        posteriors, steps = others
        first, last = posteriors[:, :, :1].sum((1, 2)), last_frames(posteriors, chains.lengths)
        return posteriors, torch.cat([first.flatten(), steps.flatten(), last.sum(1).flatten()])
    scores = scores.nan_to_num(math.nan, posinf=math.nan, neginf=-math.inf)
    return scores if valid is None else scores.where(valid, math.nan), *others


def split_counts(counts: Tensor, models: int, states: int) -> tuple[Tensor, Tensor, Tensor]:
    """The expected uses of `initial`, `transition` and `final`, which are packed in that order."""
    first, steps, last = counts.split([models * states, models * states**2, models * states])
    return first.view(models, states), steps.view(models, states, states), last.view(models, states)
