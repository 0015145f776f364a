"""A hidden Markov model as a torch module."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from jaxtyping import Bool, Float, Integer
from torch import Tensor, nn

from hmm import inference
from hmm.arguments import broadcast_models
from hmm.base import MarkovModel
from hmm.categorical import Categorical
from hmm.inference import BestPath, Filtered, Lengths, Smoothed
from hmm.observations import Observations, as_observations
from hmm.topology import Topology, checked, fully_connected
from hmm.training import fitting
from hmm.training.initialisation import by_clusters, by_time
from seqbatch import pad
from seqbatch.checks import converted
from seqbatch.ranks import Group

Frames = Float[Tensor, "... batch frames features"]
Missing = Bool[Tensor, "..."]  # for each frame, or for each feature of each frame


class HMM(MarkovModel):
    """p(x) = Σ over paths z of P(z₀) Π P(zₜ | zₜ₋₁) Π p(xₜ | zₜ) final(z_last).

    `initial()` and `transition()` give the log-probabilities. Frames are `(..., batch, frames,
    features)`; those past `lengths` are ignored, and so are frames or single features marked
    `missing`. If the emission or the topology has a batch shape, this is that many independent
    models, and results lead with it.

    Args:
        emission: any module from frames to log-likelihoods, `(..., batch, frames, states)`.
        topology: by default, every state may follow every other.
        prior: the imagined steps that training adds to each row of probabilities.

    >>> from hmm import GaussianMixture, left_right
    >>> x = torch.randn(30, 20, 2).cumsum(1)
    >>> HMM(GaussianMixture(5, 2), left_right(5)).fit(x).log_likelihood(x).shape
    torch.Size([30])
    """

    log_final: Tensor

    def __init__(
        self, emission: nn.Module, topology: Topology | None = None, *, prior: float = 1.0
    ) -> None:
        if topology is None:
            if not isinstance(states := getattr(emission, "states", None), int):
                raise ValueError("give a topology, since the emission has no number of `states`")
            topology = fully_connected(states)
        initial, transition, final = checked(topology)
        own = getattr(emission, "batch_shape", ())
        models = broadcast_models(own, initial.shape[:-1], transition.shape[:-2], final.shape[:-1])
        super().__init__(emission, initial.shape[-1], models)
        self.initial = Categorical(initial.expand(*models, -1), prior)
        self.transition = Categorical(transition.expand(*models, -1, -1), prior)
        self.register_buffer("log_final", final.log())

    def log_likelihood(
        self, x: Frames, lengths: Lengths | None = None, missing: Missing | None = None
    ) -> Float[Tensor, "... batch"]:
        """log p(sequence), differentiable in the parameters and x. Calling the model does this."""
        return self._run(inference.log_likelihood, x, lengths, missing)

    forward = log_likelihood

    def forward_backward(
        self, x: Frames, lengths: Lengths | None = None, missing: Missing | None = None
    ) -> Smoothed:
        """The log-likelihood, the posteriors of the states, and the transition counts."""
        return self._run(inference.forward_backward, x, lengths, missing)

    def forward_filter(
        self, x: Frames, lengths: Lengths | None = None, missing: Missing | None = None
    ) -> Filtered:
        """The state at each frame, given only the frames so far."""
        return self._run(inference.forward_filter, x, lengths, missing)

    @torch.no_grad()
    def viterbi(
        self, x: Frames, lengths: Lengths | None = None, missing: Missing | None = None
    ) -> BestPath:
        """The most probable path."""
        return self._run(inference.viterbi, x, lengths, missing)

    @torch.no_grad()
    def sample(
        self, batch: int, frames: int, generator: torch.Generator | None = None
    ) -> tuple[Frames, Integer[Tensor, "... batch frames"]]:
        """New sequences and their states. The emission needs `sample(states, generator)`."""
        if not callable(emit := getattr(self.emission, "sample", None)):
            raise ValueError(f"a {type(self.emission).__name__} cannot draw frames")
        nothing = self.log_final.new_zeros(batch, frames, self.states)
        chain = self.initial(), self.transition(), nothing, None, self.log_final
        states = inference.sample_paths(*chain, generator=generator)
        if (states < 0).any():
            raise ValueError(f"the model has no legal path of {frames} frames")
        return emit(states, generator), states

    def fit(
        self,
        x: Frames,
        lengths: Lengths | None = None,
        missing: Missing | None = None,
        *,
        labels: Integer[Tensor, " batch"] | None = None,
        iterations: int = 50,
        tolerance: float = 1e-4,
        warm_start: bool = False,
        held_out: Bool[Tensor, " batch"] | None = None,
    ) -> "HMM":
        """Learn all parameters, and switch to evaluation mode. Float64 data makes them float64.

        A `GaussianMixture` is trained by Baum-Welch, a `Hybrid` by realignment, and any other
        emission by L-BFGS on the likelihood.

        Args:
            labels: with `batch_shape=(n,)`, the one model that learns from each sequence.
            iterations: the most iterations of Baum-Welch.
            tolerance: a model stops when an iteration gains fewer nats a frame; 0 never stops.
            warm_start: go on from the present parameters, instead of starting from the data.
            held_out: the sequences by which a `Hybrid` stops; by default a random tenth.
        """
        whole = self._assigned(as_observations(x, lengths, missing), labels)
        batches = fitting.buckets(whole, self.states, self.emission)
        fitting.fit(self, whole, batches, iterations, tolerance, warm_start, held_out)
        return self

    def fit_stream(
        self,
        pieces: Iterable[Any],
        *,
        iterations: int = 50,
        tolerance: float = 1e-4,
        warm_start: bool = False,
        group: Group = None,
    ) -> "HMM":
        """Baum-Welch on data that does not fit in memory, such as a DataLoader's.

        `pieces` gives `(x, lengths)`, then any `labels` and `missing`. It is read once a pass.
        With a `torch.distributed` `group`, each rank gives its own pieces, and gets the fit to all.
        """

        def split(
            x: Tensor,
            lengths: Tensor | None,
            labels: Tensor | None = None,
            missing: Tensor | None = None,
        ) -> list[Observations]:
            whole = self._assigned(as_observations(x, lengths, missing), labels)
            return fitting.buckets(whole, self.states, self.emission)

        fitting.fit_stream(self, pieces, split, iterations, tolerance, warm_start, group)
        return self

    def _assigned(self, whole: Observations, labels: Tensor | None) -> Observations:
        whole = whole.detached()
        if labels is None:
            return self._for_each_model(whole)
        return self._by_label(whole, converted(labels, "labels", device=whole.x.device))

    def _for_each_model(self, whole: Observations) -> Observations:
        models = self.batch_shape
        if broadcast_models(whole.lengths.shape[:-1], models) != models:
            raise ValueError(
                f"x is {tuple(whole.x.shape)}, but the models' batch_shape is {models}"
            )
        whole = whole.with_frames(lambda frames: frames.expand(*models, -1, -1, -1))
        return whole._replace(lengths=whole.lengths.expand(*models, -1))

    def _by_label(self, whole: Observations, labels: Tensor) -> Observations:
        """Give each model its own sequences, longest first, and empty ones to fill up."""
        if len(self.batch_shape) != 1 or whole.x.ndim != 3 or labels.shape != whole.rows.shape:
            raise ValueError("labels need batch_shape=(n,), and one for each sequence of x")
        if labels.is_floating_point() or ((labels < 0) | (labels >= self.batch_shape[0])).any():
            raise ValueError(f"labels must be from 0 to {self.batch_shape[0] - 1}")
        order = whole.lengths.argsort(descending=True, stable=True)
        ordered = labels[order]
        rows, counts = pad([order[ordered == label] for label in range(self.batch_shape[0])])
        real = torch.arange(rows.shape[1], device=rows.device) < counts[:, None]
        assigned = whole.with_frames(lambda frames: frames[rows])
        seen = assigned.seen & real[..., None]
        return assigned._replace(lengths=whole.lengths[rows] * real, seen=seen, rows=rows)

    def _run(
        self,
        function: Callable[..., Any],
        x: Tensor,
        lengths: Tensor | None,
        missing: Tensor | None,
    ) -> Any:
        batch = as_observations(x, lengths, missing)
        return self._infer(function, batch, self._scores(batch))

    def _chains(
        self, batch: Observations, scores: Tensor, logs: list[Tensor]
    ) -> tuple[Tensor, ...]:
        return *logs, scores, batch.lengths, self.log_final

    def _ends_anywhere(self) -> bool:
        return bool(self.log_final.isfinite().all())

    def _count(self, batch: Observations, smoothed: Smoothed) -> list[Tensor]:
        return [smoothed.posteriors[..., 0, :].sum(-2), smoothed.transition_counts]

    def _initial_posteriors(
        self, sample: Callable[[], list[Observations]]
    ) -> Callable[[Observations], Tensor]:
        goes_back = self.transition.start.tril(-1).any()
        return by_clusters(sample(), self.states) if goes_back else by_time(self.states)
