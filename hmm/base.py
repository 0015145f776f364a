"""What `HMM` and `WordModels` share, and what their training asks of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from inspect import signature
from typing import Any

import torch
from jaxtyping import Bool, Float, Integer
from torch import Tensor, nn

from hmm.categorical import Categorical
from hmm.emissions.hybrid import Hybrid
from hmm.inference import Smoothed
from hmm.observations import Observations, as_observations


class MarkovModel(nn.Module, ABC):
    """An emission, and learned distributions over its states.

    The emission is any module that maps `(..., batch, frames, features)` to log-likelihoods,
    `(..., batch, frames, states)`. If single features are missing, it is also given `missing`.
    """

    def __init__(self, emission: nn.Module, states: int, batch_shape: tuple[int, ...]) -> None:
        super().__init__()
        if getattr(emission, "states", states) != states:
            raise ValueError(f"the emission has {emission.states} states, but {states} are needed")
        self.emission, self.states, self.batch_shape = emission, states, batch_shape
        self.history = torch.empty(0)  # what the last `fit` maximised, after each of its steps

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *arguments: Any) -> None:
        """A model that `fit` took to float64 comes back in float64."""
        stored = (state.get(prefix + name) for name, _ in self.named_parameters())
        if any(tensor is not None and tensor.dtype == torch.float64 for tensor in stored):
            self.double()
        super()._load_from_state_dict(state, prefix, *arguments)

    def scores(
        self,
        x: Float[Tensor, "... batch frames features"],
        lengths: Integer[Tensor, "... batch"] | None = None,
        missing: Bool[Tensor, "..."] | None = None,
    ) -> Float[Tensor, "... batch frames states"]:
        """log p(frame | state). It is 0 at padding and `missing` frames, which may hold NaN."""
        return self._scores(as_observations(x, lengths, missing))

    def _scores(self, batch: Observations) -> Tensor:
        if batch.missing is None or isinstance(self.emission, Hybrid):  # an MLP cannot integrate
            scores = self.emission(batch.x)
        elif "missing" in signature(self.emission.forward).parameters:
            scores = self.emission(batch.x, missing=batch.missing)
        else:
            raise ValueError(
                f"single features are missing, so {type(self.emission).__name__}.forward must "
                "take `missing`; or mark whole frames"
            )
        if scores.shape[-3:] != (*batch.x.shape[-3:-1], self.states):
            raise ValueError(
                f"the emission must give {self.states} scores a frame, but made "
                f"{tuple(scores.shape)} from {tuple(batch.x.shape)}"
            )
        return torch.where(batch.seen[..., None], scores, 0)

    def _node_scores(self, batch: Observations) -> Tensor:
        """`_scores` of the states that each sequence's chain has."""
        scores = self._scores(batch)
        if batch.states is None:
            return scores
        return scores.gather(-1, batch.states[:, None].expand(-1, scores.shape[1], -1))

    def _distributions(self) -> list[Categorical]:
        return [child for child in self.children() if isinstance(child, Categorical)]

    def _log_probabilities(self) -> list[Tensor]:
        return [distribution() for distribution in self._distributions()]

    def _ends_anywhere(self) -> bool:
        """Whether sequences of any length are sure to have a legal path."""
        return False

    def _infer(self, function: Callable[..., Any], batch: Observations, node_scores: Tensor) -> Any:
        return function(*self._chains(batch, node_scores, self._log_probabilities()))

    @abstractmethod
    def _chains(
        self, batch: Observations, scores: Tensor, logs: list[Tensor]
    ) -> tuple[Tensor, ...]:
        """The arguments of `hmm.inference`, from `_node_scores` and `_log_probabilities`."""

    @abstractmethod
    def _count(self, batch: Observations, smoothed: Smoothed) -> list[Tensor]:
        """How often each outcome of `_distributions` was drawn."""

    @abstractmethod
    def _initial_posteriors(
        self, sample: Callable[[], list[Observations]]
    ) -> Callable[[Observations], Tensor]:
        """A rule that gives rough posteriors for a batch, before anything has been learned."""
