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

_WARM_UP = 8  # iterations with one Gaussian a state, before mixtures or the final run


class Expectations(NamedTuple):
    log_likelihood: Tensor  # for each model
    counts: list[Tensor]  # for each of the model's choices
    moments: moments.Moments


@torch.no_grad()
def baum_welch(
    model: MarkovModel,
    mixture: GaussianMixture,
    batches: list[Batch],
    iterations: int,
    tolerance: float,
) -> Tensor:
    """Returns log-likelihood + log prior, a frame, after each iteration. It never falls.

    Each model of a batch stops by itself, once an iteration gains it less than `tolerance`.
    """
    expected = expect(model, mixture, batches)
    spread = moments.spread_of(expected.moments, mixture)
    frames = expected.moments.counts.sum((-2, -1))
    parameters = [*mixture.parameters(), *(choices.logits for choices in model._choices())]
    history, settled = [], torch.zeros_like(frames, dtype=torch.bool)
    for _ in range(iterations):
        kept = [parameter[settled] for parameter in parameters]
        moments.estimate(mixture, expected.moments, spread)
        for choices, counts in zip(model._choices(), expected.counts, strict=True):
            choices.estimate(counts)
        for parameter, values in zip(parameters, kept, strict=True):
            parameter[settled] = values

        expected = expect(model, mixture, batches)
        objective = expected.log_likelihood + moments.log_prior(mixture, spread)
        for choices in model._choices():
            objective += choices.log_prior().reshape(*frames.shape, -1).sum(-1)
        history.append(objective / frames)
        if len(history) > 1 and tolerance > 0:
            settled |= history[-1] - history[-2] < tolerance
            if settled.all():
                break
    return torch.stack(history)


def expect(model: MarkovModel, mixture: GaussianMixture, batches: list[Batch]) -> Expectations:
    """The E step. Under a transcript, only the Gaussians of its words are scored."""
    sums = moments.no_moments(mixture)
    total = sums.counts.new_zeros(model.batch_shape)
    counts = [total.new_zeros(choices.logits.shape) for choices in model._choices()]
    for batch in batches:
        centred, joint, scores = _score(mixture, batch)
        smoothed = model._infer(forward_backward, batch, scores)
        total += smoothed.log_likelihood.to(total.dtype).reshape(*total.shape, -1).sum(-1)
        for count, more in zip(counts, model._count(batch, smoothed), strict=True):
            count += more
        shares = _rows(batch, smoothed.posteriors.view(scores.shape) * batch.seen[..., None])
        shares = shares[..., None, :]
        if mixture.components > 1:
            shares = (
                joint.sub_(_rows(batch, scores)[..., None, :]).clamp_(-60, 0).exp_().mul_(shares)
            )
        moments.add_moments(sums, mixture, centred, shares, batch.states)
    return Expectations(total, counts, sums)


@torch.no_grad()
def start(
    model: MarkovModel, mixture: GaussianMixture, batches: list[Batch], tolerance: float
) -> None:
    """Set all parameters from the data alone: one Gaussian a state first, then mixtures."""
    single = GaussianMixture(
        *(mixture.states, mixture.features, 1, mixture.covariance),
        batch_shape=mixture.batch_shape,
        prior=mixture.weights.prior,
        variance_floor=mixture.variance_floor,
    ).to(mixture.means)
    sums = sum((batch.x * batch.seen[..., None]).sum((-3, -2)) for batch in batches)
    frames = sum(batch.seen.sum((-2, -1))[..., None] for batch in batches)
    single.means.copy_(torch.as_tensor(sums / frames)[..., None, None, :])

    guess, guessed = model._first_guess(batches), moments.no_moments(single)
    for batch in batches:
        shares = _rows(batch, guess(batch) * batch.seen[..., None])[..., None, :]
        moments.add_moments(
            guessed, single, single.centred(_rows(batch, batch.x)), shares, batch.states
        )
    moments.estimate(single, guessed, moments.spread_of(guessed, single))
    for choices in (*model._choices(), mixture.weights):
        choices.reset()
    # With transcripts, the guess is too rough to measure the variance within a state by.
    if mixture.components > 1 or batches[0].networks is not None:
        baum_welch(model, single, batches, _WARM_UP, tolerance)
    mixture.scales.copy_(single.scales)
    mixture.means.copy_(single.means)
    if mixture.components > 1:
        _spread_components(model, single, mixture, batches)


def align(model: MarkovModel, mixture: GaussianMixture, batch: Batch) -> Tensor:
    """The emission state of each frame on the best path, `(..., batch, frames)`."""
    return states_along(batch, model._infer(viterbi, batch, _score(mixture, batch)[2]).states)


def states_along(batch: Batch, paths: Tensor) -> Tensor:
    nodes = paths.view(batch.seen.shape).clamp(min=0)
    return nodes if batch.states is None else batch.states.gather(1, nodes)


def _spread_components(
    model: MarkovModel, single: GaussianMixture, mixture: GaussianMixture, batches: list[Batch]
) -> None:
    """Put each state's means at clusters of the frames that are aligned with it."""
    means = single.means.flatten(0, -2)
    firsts = torch.arange(0, len(means), mixture.states, device=means.device)
    firsts = firsts.view(*model.batch_shape, 1, 1)
    groups = torch.cat([(align(model, single, batch) + firsts)[batch.seen] for batch in batches])
    drawn, used = evenly_drawn(groups, len(means), most=64 * mixture.components)
    points = torch.cat([batch.x[batch.seen] for batch in batches])[drawn]
    units = single.form.variances(single.form.square(single.scales)).sqrt()
    units, means = units.expand_as(single.means).flatten(0, -3), means[:, None]
    offsets = cluster((points - means) / units, mixture.components) * units * used[:, None, None]
    mixture.means.copy_((means + offsets).view(mixture.means.shape))


def _score(mixture: GaussianMixture, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    centred = mixture.centred(_rows(batch, batch.x))
    joint = mixture.joint(centred, batch.states).to(mixture.means.dtype)
    scores = mix(joint).reshape(*batch.seen.shape, -1)
    return centred, joint, scores * batch.seen[..., None]


def _rows(batch: Batch, frames: Tensor) -> Tensor:
    """Frames that meet the same Gaussians, in one dimension."""
    return frames.flatten(-3, -2) if batch.states is None else frames
