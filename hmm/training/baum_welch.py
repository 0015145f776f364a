"""Baum-Welch: expectation maximisation for models with Gaussian mixtures."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from hmm.base import MarkovModel
from hmm.emissions.mixture import GaussianMixture, mix
from hmm.inference import log_likelihood, smooth_unchecked, viterbi
from hmm.observations import Observations
from hmm.training.initialisation import leading_batches, mixture_means
from hmm.training.maximisation import Maximiser, maximiser_for
from hmm.training.moments import Moments, estimate, variance_prior, weighted_sums
from seqbatch.precision import widest
from seqbatch.ranks import Group, summed

_WARM_UP = 8  # iterations with one Gaussian a state, before mixtures or the final run


class BaumWelch:
    """Trains `mixture`, and the distributions of `model`. Use it with gradients off.

    The frames in a list of batches are expanded once; those of a stream, in every pass.
    With a `group`, the batches are this rank's share, and every sum is over all the ranks.
    """

    def __init__(
        self,
        model: MarkovModel,
        mixture: GaussianMixture,
        batches: Iterable[Observations],
        group: Group = None,
    ) -> None:
        self.model, self.mixture, self.batches, self.group = model, mixture, batches, group
        self.origin, self.partial = _survey(batches, group)
        self._kept = list(map(self._expanded, batches)) if isinstance(batches, list) else None

    def start(self, tolerance: float) -> None:
        """Set all parameters from the data alone: one Gaussian a state first, then mixtures."""
        model, mixture = self.model, self.mixture
        self.mixture = single = mixture.with_components(1)
        single.means.copy_(self.origin[..., None, :])
        sample = cache(lambda: leading_batches(self.batches, self.group))  # only for clustering
        guess, transcribed = model._initial_posteriors(sample), set()

        def guessed(batch: Observations, powers: Tensor) -> list[Tensor]:
            transcribed.add(batch.networks is not None)
            if self.partial:  # there is no model yet to infer the missing features by
                powers = self._powers(batch, None)
            shares = batch.by_gaussians(guess(batch))[..., None, :]
            return weighted_sums(single, self.origin, powers, shares, batch.states)

        moments = Moments(self.origin, *self._total(guessed))
        estimate(single, moments, variance_prior(moments, single))
        for distribution in (*model._distributions(), mixture.weights):
            distribution.reset()
        # With transcripts, the guess is too rough to measure the variance within a state by.
        if mixture.components > 1 or any(transcribed):
            self.run(_WARM_UP, tolerance)
        mixture.scales.copy_(single.scales)
        mixture.means.copy_(single.means)
        if mixture.components > 1:
            paths = [self.align(batch) for batch in sample()]
            mixture.means.copy_(mixture_means(single, sample(), paths, mixture.components))
        self.mixture = mixture

    def run(self, iterations: int, tolerance: float) -> Tensor:
        """Returns log-likelihood + log prior, a frame, after each iteration. It never falls.

        Each model of a batch stops by itself, once an iteration gains it less than `tolerance`.
        """
        parameters = maximiser_for(self.model, self.mixture, self.origin)
        _, counts, moments = self._expect(parameters)
        variance, frames = variance_prior(moments, self.mixture), moments.counts.sum((-2, -1)).cpu()
        history, settled = [], torch.zeros_like(frames, dtype=torch.bool)
        frozen = None  # `settled`, on the device, once any model is
        for left in reversed(range(iterations)):
            log_prior = parameters.step(counts, moments, variance, frozen)
            if left:
                objective, counts, moments = self._expect(parameters)
            else:
                objective = self._log_likelihood(parameters)
            history.append(objective + log_prior)
            if tolerance > 0:  # otherwise no round waits for the device
                history[-1] = history[-1].cpu()
                if len(history) > 1:
                    settled |= history[-1] - history[-2] < tolerance * frames
                if settled.all():
                    break
                frozen = settled.to(self.origin.device) if settled.any() else None
        return (torch.stack(history).cpu() / frames).to(self.origin.device)

    def align(self, batch: Observations) -> Tensor:
        """The emission state of each frame on the best path."""
        parameters = Maximiser(self.model, self.mixture, self.origin)
        best, _ = self._infer(viterbi, parameters, *self._expanded(batch))
        return batch.states_along(best.states)

    def _expect(self, parameters: Maximiser) -> tuple[Tensor, list[Tensor], Moments]:
        """The E step: each model's log-likelihood, counts for its distributions, and moments."""

        def expected(batch: Observations, powers: Tensor) -> list[Tensor]:
            smoothed, mixed = self._infer(smooth_unchecked, parameters, batch, powers)
            shares = smoothed.posteriors.view_as(mixed.scores)[..., None, :]
            if mixed.odds is not None:
                shares = mixed.odds.mul_(shares / mixed.total)
            sums = weighted_sums(self.mixture, self.origin, powers, shares, batch.states)
            counts = self.model._count(batch, smoothed)
            return [self._by_model(smoothed.log_likelihood), *counts, *sums]

        (total, *rest), counts = self._total(expected), len(parameters.distributions)
        return total, rest[:counts], Moments(self.origin, *rest[counts:])

    def _log_likelihood(self, parameters: Maximiser) -> Tensor:
        def scored(batch: Observations, powers: Tensor) -> list[Tensor]:
            return [self._by_model(self._infer(log_likelihood, parameters, batch, powers)[0])]

        return self._total(scored)[0]

    def _infer(
        self,
        function: Callable[..., Any],
        parameters: Maximiser,
        batch: Observations,
        powers: Tensor,
    ) -> tuple[Any, Any]:
        """Under a transcript, only the Gaussians of its words are scored."""
        joint = parameters.joint(powers, batch.states)
        mixed = mix(joint.to(self.mixture.means.dtype, memory_format=torch.contiguous_format))
        scores = mixed.scores.reshape(*batch.seen.shape, -1)
        return function(*self.model._chains(batch, scores, parameters.log_probabilities)), mixed

    def _total(self, measure: Callable[[Observations, Tensor], list[Tensor]]) -> list[Tensor]:
        """Sums over the batches of all ranks."""
        dtype, totals = self.origin.dtype, None
        for batch, powers in self._kept or map(self._expanded, self.batches):
            parts = measure(batch, powers)
            totals = (
                [a.to(dtype) + b for a, b in zip(totals, parts, strict=True)] if totals else parts
            )
        assert totals is not None
        return totals if self.group is None else summed([t.to(dtype) for t in totals], self.group)

    def _by_model(self, scores: Tensor) -> Tensor:
        return scores.reshape(*self.model.batch_shape, -1).sum(-1, dtype=self.origin.dtype)

    def _expanded(self, batch: Observations) -> tuple[Observations, Tensor]:
        missing = batch.missing
        if self.partial and missing is None:
            missing = torch.zeros_like(batch.x, dtype=torch.bool)
        return batch, self._powers(batch, missing)

    def _powers(self, batch: Observations, missing: Tensor | None) -> Tensor:
        """Frames that were not seen become rows of zeros."""
        x = batch.by_gaussians(batch.x).to(self.origin.dtype) - self.origin
        powers = self.mixture.form.powers(
            x, None if missing is None else batch.by_gaussians(missing)
        )
        if not batch.seen.all():
            powers *= batch.by_gaussians(batch.seen[..., None])
        return powers


def _survey(batches: Iterable[Observations], group: Group) -> tuple[Tensor, bool]:
    """Each model's mean frame, and whether single features are missing anywhere."""
    sums = frames = torch.zeros(())
    partial = False
    for batch in batches:
        seen = batch.seen.flatten(-2)[..., None]
        sums = sums + (batch.x.flatten(-3, -2) * seen).sum(-2, keepdim=True)
        frames, partial = frames + seen.sum(-2, keepdim=True), partial or batch.missing is not None
    if group is not None:
        sums, frames, ranks = summed((sums, frames, sums.new_tensor(partial)), group)
        partial = bool(ranks)
    if not frames.all():
        raise ValueError("a model has no frames to train on")
    return (sums / frames).to(widest(sums.device)), partial
