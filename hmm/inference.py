"""Inference in any hidden Markov model, from the log-likelihoods of its emissions.

Every function takes the same arguments, all natural logarithms, with −inf for what is forbidden:

    log_initial     (..., states)
    log_transition  (..., states, states); entry [i, j] is the step from state i to state j
    log_emission    (..., batch, frames, states)
    lengths         (..., batch); frames past a sequence's length are ignored, even if NaN
    log_final       (..., states), added for the last state; by default any state may be last

The leading dimensions are models, and broadcast. Nothing need be normalised: a path z has the
weight exp(initial[z₀] + Σ transition[zₜ₋₁, zₜ] + Σ emission[t, zₜ] + final[z_last]).
"""

from typing import Any, NamedTuple

import torch
from jaxtyping import Float, Integer
from torch import Tensor

from hmm import kernels
from hmm.arguments import as_operands, refuse_bad_values
from hmm.kernels.operands import Operands
from seqbatch.checks import may_wait

PerState = Float[Tensor, "... states"]
Transitions = Float[Tensor, "... states states"]
Emissions = Float[Tensor, "... batch frames states"]
Lengths = Integer[Tensor, "... batch"]


class Smoothed(NamedTuple):
    """The result of `forward_backward`. A sequence with no legal path has −inf and zeros."""

    log_likelihood: Tensor  # (..., batch): log Σ over paths of their weight; differentiable
    posteriors: Tensor  # (..., batch, frames, states): P(zₜ = j | sequence); 0 in the padding
    transition_counts: Tensor  # (..., states, states): Σ over batch and t of P(zₜ₋₁ = i, zₜ = j)


class Filtered(NamedTuple):
    """The result of `forward_filter`."""

    log_likelihood: Tensor  # (..., batch); differentiable
    log_filtered: Tensor  # (..., batch, frames, states): log P(zₜ = j | frames 0 to t)


class BestPath(NamedTuple):
    """The result of `viterbi`. A sequence with no legal path has −inf and −1 throughout."""

    log_probability: Tensor  # (..., batch): the log-weight of the path
    states: Tensor  # (..., batch, frames); −1 in the padding


def forward_backward(
    log_initial: PerState,
    log_transition: Transitions,
    log_emission: Emissions,
    lengths: Lengths | None = None,
    log_final: PerState | None = None,
) -> Smoothed:
    """The log-likelihood of each sequence, and where its paths are expected to go.

    >>> stay = torch.tensor([[0.9, 0.1], [0.1, 0.9]]).log()
    >>> result = forward_backward(torch.tensor([0.5, 0.5]).log(), stay, torch.zeros(1, 11, 2))
    >>> result.transition_counts
    tensor([[4.5000, 0.5000],
            [0.5000, 4.5000]])
    """
    chains, models = as_operands(log_initial, log_transition, log_emission, lengths, log_final)
    return Smoothed(*_checked(chains, models, *kernels.smooth(*chains)))


def log_likelihood(
    log_initial: PerState,
    log_transition: Transitions,
    log_emission: Emissions,
    lengths: Lengths | None = None,
    log_final: PerState | None = None,
) -> Float[Tensor, "... batch"]:
    """`forward_backward(...).log_likelihood` alone, from the forward pass."""
    chains, models = as_operands(log_initial, log_transition, log_emission, lengths, log_final)
    return _checked(chains, models, kernels.score(*chains))[0]


def forward_filter(
    log_initial: PerState,
    log_transition: Transitions,
    log_emission: Emissions,
    lengths: Lengths | None = None,
    log_final: PerState | None = None,
) -> Filtered:
    """The state at each frame, given only the frames so far. `log_final` bears on the last."""
    chains, models = as_operands(log_initial, log_transition, log_emission, lengths, log_final)
    return Filtered(*_checked(chains, models, *kernels.forward(*chains)))


def viterbi(
    log_initial: PerState,
    log_transition: Transitions,
    log_emission: Emissions,
    lengths: Lengths | None = None,
    log_final: PerState | None = None,
) -> BestPath:
    """The most probable path of each sequence. It has no gradient."""
    with torch.no_grad():
        chains, models = as_operands(log_initial, log_transition, log_emission, lengths, log_final)
        return BestPath(*_checked(chains, models, *kernels.best_path(*chains)))


def sample_paths(
    log_initial: PerState,
    log_transition: Transitions,
    log_emission: Emissions,
    lengths: Lengths | None = None,
    log_final: PerState | None = None,
    *,
    generator: torch.Generator | None = None,
) -> Integer[Tensor, "... batch frames"]:
    """One path for each sequence, drawn from P(path | sequence), with −1 in the padding.

    Emissions of zero give the chain's own paths.
    """
    with torch.no_grad():
        chains, models = as_operands(log_initial, log_transition, log_emission, lengths, log_final)
        uniform = chains.emission.new_empty(chains.emission.shape[:3]).uniform_(generator=generator)
        return _checked(chains, models, *kernels.draw_path(*chains, uniform))[1]


def smooth_unchecked(*arguments: Any) -> Smoothed:
    """`forward_backward` that never waits for the device, and so gives NaN for bad values."""
    chains, models = as_operands(*arguments)
    return Smoothed(*_unflattened(models, *kernels.smooth(*chains)))


def _checked(chains: Operands, models: tuple[int, ...], *results: Tensor) -> list[Tensor]:
    """Bad values show as NaN in the first of the results."""
    if may_wait(results[0]):
        scores = results[0].detach().cpu()  # a copy costs a GPU less than a launch
        if not scores.equal(scores):
            refuse_bad_values(chains)
    return _unflattened(models, *results)


def _unflattened(models: tuple[int, ...], *results: Tensor) -> list[Tensor]:
    return [result.view((*models, *result.shape[1:])) for result in results]
