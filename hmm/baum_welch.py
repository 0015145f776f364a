"""Baum-Welch: expectation maximisation for models with Gaussian mixtures."""

from typing import NamedTuple

import torch
from torch import Tensor

from hmm import moments
from hmm.base import MarkovModel
from hmm.batches import Batch
from hmm.clustering import cluster, evenly_drawn
from hmm.inference import forward_backward, viterbi
from hmm.mixture import GaussianMixture, mix
from hmm.precision import widest

_WARM_UP = 8  # iterations with one Gaussian a state, before mixtures or the final run


class Expectations(NamedTuple):
    log_likelihood: Tensor  # for each model
    counts: list[Tensor]  # for each of the model's choices
    moments: moments.Moments


class BaumWelch:
    """Trains `mixture`, and the choices of `model`, on `batches`. Use it under `no_grad`."""

    def __init__(self, model: MarkovModel, mixture: GaussianMixture, batches: list[Batch]) -> None:
        self.model, self.mixture = model, mixture
        sums = torch.stack([(batch.x * batch.seen[..., None]).sum((-3, -2)) for batch in batches])
        frames = torch.stack([batch.seen.sum((-2, -1)) for batch in batches])
        mean = sums.sum(0) / frames.sum(0)[..., None]
        self.origin = mean[..., None, :].to(widest(mean.device))
        self.data = [(batch, self._powers(batch)) for batch in batches]

    def start(self, tolerance: float) -> None:
        """Set all parameters from the data alone: one Gaussian a state first, then mixtures."""
        model, mixture = self.model, self.mixture
        self.mixture = single = mixture.with_components(1)
        single.means.copy_(self.origin[..., None, :])
        guess = model._first_guess([batch for batch, _ in self.data])
        guessed = moments.no_moments(single, self.origin)
        for batch, powers in self.data:
            shares = batch.by_gaussians(guess(batch))[..., None, :]
            moments.add_moments(guessed, single, powers, shares, batch.states)
        moments.estimate(single, guessed, moments.spread_of(guessed, single))
        for choices in (*model._choices(), mixture.weights):
            choices.reset()
        # With transcripts, the guess is too rough to measure the variance within a state by.
        if mixture.components > 1 or self.data[0][0].networks is not None:
            self.run(_WARM_UP, tolerance)
        mixture.scales.copy_(single.scales)
        mixture.means.copy_(
            self._clusters(mixture.components) if mixture.components > 1 else single.means
        )
        self.mixture = mixture

    def run(self, iterations: int, tolerance: float) -> Tensor:
        """Returns log-likelihood + log prior, a frame, after each iteration. It never falls.

        Each model of a batch stops by itself, once an iteration gains it less than `tolerance`.
        """
        mixture, choices, expected = self.mixture, self.model._choices(), self.expect()
        spread = moments.spread_of(expected.moments, mixture)
        frames = expected.moments.counts.sum((-2, -1))
        parameters = [*mixture.parameters(), *(choice.logits for choice in choices)]
        history, settled = [], torch.zeros_like(frames, dtype=torch.bool)
        for _ in range(iterations):
            kept = (
                {parameter: parameter[settled] for parameter in parameters} if settled.any() else {}
            )
            moments.estimate(mixture, expected.moments, spread)
            for choice, counts in zip(choices, expected.counts, strict=True):
                choice.estimate(counts)
            for parameter, values in kept.items():
                parameter[settled] = values

            expected = self.expect()
            objective = expected.log_likelihood + moments.log_prior(mixture, spread)
            for choice in choices:
                objective += choice.log_prior().reshape(*frames.shape, -1).sum(-1)
            history.append(objective / frames)
            if len(history) > 1 and tolerance > 0:
                settled |= history[-1] - history[-2] < tolerance
                if settled.all():
                    break
        return torch.stack(history)

    def expect(self) -> Expectations:
        """The E step. Under a transcript, only the Gaussians of its words are scored."""
        model, sums = self.model, moments.no_moments(self.mixture, self.origin)
        total = self.origin.new_zeros(model.batch_shape)
        counts = [total.new_zeros(choices.logits.shape) for choices in model._choices()]
        for batch, powers in self.data:
            joint, scores = self._score(batch, powers)
            smoothed = model._infer(forward_backward, batch, scores.reshape(*batch.seen.shape, -1))
            total += smoothed.log_likelihood.reshape(*total.shape, -1).sum(-1, dtype=total.dtype)
            for count, more in zip(counts, model._count(batch, smoothed), strict=True):
                count += more
            shares = smoothed.posteriors.view(scores.shape)[..., None, :]
            if self.mixture.components > 1:
                shares = joint.sub_(scores[..., None, :]).clamp_(-60, 0).exp_().mul_(shares)
            moments.add_moments(sums, self.mixture, powers, shares, batch.states)
        return Expectations(total, counts, sums)

    def align(self) -> list[Tensor]:
        """For each batch, the emission state of each frame on the best path."""
        paths = []
        for batch, powers in self.data:
            scores = self._score(batch, powers)[1].reshape(*batch.seen.shape, -1)
            paths.append(batch.states_along(self.model._infer(viterbi, batch, scores).states))
        return paths

    def _powers(self, batch: Batch) -> Tensor:
        """Worked out once for all iterations. Frames that were not seen become rows of zeros."""
        powers = self.mixture.form.powers(batch.by_gaussians(batch.x).to(self.origin.dtype) - self.origin)
        return powers if batch.seen.all() else powers.mul_(batch.by_gaussians(batch.seen[..., None]))

    def _score(self, batch: Batch, powers: Tensor) -> tuple[Tensor, Tensor]:
        joint = self.mixture.joint(powers, self.origin, batch.states)
        joint = joint.to(self.mixture.means.dtype, memory_format=torch.contiguous_format)
        return joint, mix(joint)

    def _clusters(self, count: int) -> Tensor:
        """`count` means for each state, from the frames that are aligned with it."""
        single, batches = self.mixture, [batch for batch, _ in self.data]
        means = single.means.flatten(0, -3)
        firsts = torch.arange(0, len(means), single.states, device=means.device)
        paths = [path + firsts.view(*single.batch_shape, 1, 1) for path in self.align()]
        groups = torch.cat([path[batch.seen] for path, batch in zip(paths, batches, strict=True)])
        drawn, used = evenly_drawn(groups, len(means), most=64 * count)
        points = torch.cat([batch.x[batch.seen] for batch in batches])[drawn]
        units = single.form.variances(single.form.square(single.scales)).sqrt()
        units = units.expand_as(single.means).flatten(0, -3)
        offsets = cluster((points - means) / units, count) * units * used[:, None, None]
        return (means + offsets).view(*single.batch_shape, single.states, count, -1)
