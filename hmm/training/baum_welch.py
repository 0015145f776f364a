"""Baum-Welch: expectation maximisation for models with Gaussian mixtures."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from hmm.base import MarkovModel
from hmm.emissions.mixture import GaussianMixture, mix
from hmm.inference import forward_backward, log_likelihood, viterbi
from hmm.observations import Observations
from hmm.training import moments
from hmm.training.clustering import cluster, evenly_drawn
from seqbatch.precision import widest
from seqbatch.ranks import Group, gathered, summed

_WARM_UP = 8  # iterations with one Gaussian a state, before mixtures or the final run
_FRAMES_TO_CLUSTER = 2**21  # about the most that the start holds at once


class Expectations(NamedTuple):
    log_likelihood: Tensor  # for each model
    counts: list[Tensor]  # for each of the model's choices
    moments: moments.Moments


class BaumWelch:
    """Trains `mixture`, and the choices of `model`. Use it with gradients off.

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
        self.origin = _mean_frame(batches, group)
        self._kept = list(map(self._expanded, batches)) if isinstance(batches, list) else None

    def start(self, tolerance: float) -> None:
        """Set all parameters from the data alone: one Gaussian a state first, then mixtures."""
        model, mixture = self.model, self.mixture
        self.mixture = single = mixture.with_components(1)
        single.means.copy_(self.origin[..., None, :])
        sample = cache(lambda: _leading(self.batches, self.group))  # only clustering needs it
        guess = model._initial_posteriors(sample)
        guessed = moments.no_moments(single, self.origin)
        for batch, powers in self._pass():
            shares = batch.by_gaussians(guess(batch))[..., None, :]
            moments.add_moments(guessed, single, powers, shares, batch.states)
        guessed = guessed.summed(self.group)
        moments.estimate(single, guessed, moments.spread_of(guessed, single))
        for choices in (*model._distributions(), mixture.weights):
            choices.reset()
        # With transcripts, the guess is too rough to measure the variance within a state by.
        if mixture.components > 1 or batch.networks is not None:
            self.run(_WARM_UP, tolerance)
        mixture.scales.copy_(single.scales)
        mixture.means.copy_(single.means)
        if mixture.components > 1:
            mixture.means.copy_(self._clusters(sample(), mixture.components))
        self.mixture = mixture

    def run(self, iterations: int, tolerance: float) -> Tensor:
        """Returns log-likelihood + log prior, a frame, after each iteration. It never falls.

        Each model of a batch stops by itself, once an iteration gains it less than `tolerance`.
        """
        mixture, choices, expected = self.mixture, self.model._distributions(), self.expect()
        spread = moments.spread_of(expected.moments, mixture)
        frames = expected.moments.counts.sum((-2, -1))
        parameters = [*mixture.parameters(), *(choice.logits for choice in choices)]
        history, settled = [], torch.zeros_like(frames, dtype=torch.bool)
        for left in reversed(range(iterations)):
            kept = (
                {parameter: parameter[settled] for parameter in parameters} if settled.any() else {}
            )
            moments.estimate(mixture, expected.moments, spread)
            for choice, counts in zip(choices, expected.counts, strict=True):
                choice.estimate(counts)
            for parameter, values in kept.items():
                parameter[settled] = values

            if left:
                expected = self.expect()
            objective = expected.log_likelihood if left else self.log_likelihood()
            objective += moments.log_prior(mixture, spread)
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
        counts = [total.new_zeros(choices.logits.shape) for choices in model._distributions()]
        for batch, powers in self._pass():
            joint, scores = self._score(batch, powers)
            smoothed = model._infer(forward_backward, batch, scores)
            total += smoothed.log_likelihood.reshape(*total.shape, -1).sum(-1, dtype=total.dtype)
            for count, more in zip(counts, model._count(batch, smoothed), strict=True):
                count += more
            shares = smoothed.posteriors.view_as(joint[..., :1, :])
            if self.mixture.components > 1:
                shares = joint.sub_(scores.view_as(shares)).clamp_(-60, 0).exp_().mul_(shares)
            moments.add_moments(sums, self.mixture, powers, shares, batch.states)
        group = self.group
        return Expectations(summed(total, group), summed(counts, group), sums.summed(group))

    def log_likelihood(self) -> Tensor:
        total = self.origin.new_zeros(self.model.batch_shape)
        for batch, powers in self._pass():
            scores = self.model._infer(log_likelihood, batch, self._score(batch, powers)[1])
            total += scores.reshape(*total.shape, -1).sum(-1, dtype=total.dtype)
        return summed(total, self.group)

    def align(self, batch: Observations) -> Tensor:
        """The emission state of each frame on the best path."""
        scores = self._score(*self._expanded(batch))[1]
        return batch.states_along(self.model._infer(viterbi, batch, scores).states)

    def _pass(self) -> Iterable[tuple[Observations, Tensor]]:
        return self._kept or map(self._expanded, self.batches)

    def _expanded(self, batch: Observations) -> tuple[Observations, Tensor]:
        """With the powers of its frames. Those that were not seen become rows of zeros."""
        x = batch.by_gaussians(batch.x).to(self.origin.dtype)
        powers = self.mixture.form.powers(x - self.origin)
        if not batch.seen.all():
            powers *= batch.by_gaussians(batch.seen[..., None])
        return batch, powers

    def _score(self, batch: Observations, powers: Tensor) -> tuple[Tensor, Tensor]:
        joint = self.mixture.joint(powers, self.origin, batch.states)
        joint = joint.to(self.mixture.means.dtype, memory_format=torch.contiguous_format)
        return joint, mix(joint).reshape(*batch.seen.shape, -1)

    def _clusters(self, batches: list[Observations], count: int) -> Tensor:
        """`count` means for each state, from the frames that are aligned with it."""
        single = self.mixture
        means = single.means.flatten(0, -3)
        firsts = torch.arange(0, len(means), single.states, device=means.device)
        paths = [self.align(batch) + firsts.view(*single.batch_shape, 1, 1) for batch in batches]
        groups = torch.cat([path[batch.seen] for path, batch in zip(paths, batches, strict=True)])
        drawn, used = evenly_drawn(groups, len(means), most=64 * count)
        points = torch.cat([batch.x[batch.seen] for batch in batches])[drawn]
        units = single.form.variances(single.form.square(single.scales)).sqrt()
        units = units.expand_as(single.means).flatten(0, -3)
        offsets = cluster((points - means) / units, count) * units * used[:, None, None]
        return (means + offsets).view(*single.batch_shape, single.states, count, -1)


def _mean_frame(batches: Iterable[Observations], group: Group) -> Tensor:
    sums = frames = torch.zeros(())
    for batch in batches:
        seen = batch.seen.flatten(-2)[..., None]
        sums = sums + (batch.x.flatten(-3, -2) * seen).sum(-2, keepdim=True)
        frames = frames + seen.sum(-2, keepdim=True)
    sums, frames = summed((sums, frames), group)
    if not frames.all():
        raise ValueError("a model has no frames to train on")
    return (sums / frames).to(widest(sums.device))


def _leading(batches: Iterable[Observations], group: Group) -> list[Observations]:
    """The first batches of every rank, so that all of them find the same clusters."""
    taken, frames, most = [], 0, _FRAMES_TO_CLUSTER // (1 if group is None else group.size())
    for batch in batches:
        taken.append(batch)
        if (frames := frames + batch.seen.numel()) > most:
            break
    if group is None:
        return taken
    shares = gathered([batch.to("cpu") for batch in taken], group)
    return [batch.to(taken[0].x.device) for share in shares for batch in share]
