"""Rough posteriors and means to start training from. None of them draws a random number."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from hmm.emissions.mixture import GaussianMixture
from hmm.observations import Observations
from hmm.training.clustering import cluster, evenly_drawn, nearest
from hmm.words.lexicon import SILENCE
from seqbatch.precision import widest
from seqbatch.ranks import Group, gathered

_FRAMES_TO_CLUSTER = 2**21  # about the most that the start holds at once


def by_time(states: int) -> Callable[[Observations], Tensor]:
    """For left-right models: equal stretches of each sequence, of at least a frame."""

    def guess(batch: Observations) -> Tensor:
        times = torch.arange(batch.x.shape[-2], device=batch.x.device)
        stretches = times * states // batch.lengths.clamp(min=states)[..., None]
        return one_hot(stretches.clamp(max=states - 1), states)

    return guess


def by_clusters(batches: list[Observations], states: int) -> Callable[[Observations], Tensor]:
    """For models that return to their states: k-means.

    A feature's unit is its typical step from frame to frame, which is nearer than its overall
    deviation to how it varies within a state.
    """
    models, device = batches[0].lengths.shape[:-1], batches[0].x.device
    owners = torch.arange(models.numel(), device=device).view(*models, 1, 1)
    groups = torch.cat([owners.expand_as(batch.seen)[batch.seen] for batch in batches])
    drawn, _ = evenly_drawn(groups, models.numel(), most=max(4096, 32 * states))
    frames = torch.cat([batch.x[batch.seen] for batch in batches])
    points, before = frames[drawn].to(widest(device)), frames[(drawn - 1).clamp(min=0)]
    centre, units = points.mean(1, keepdim=True), (points - before).abs().mean(1, keepdim=True)
    units = torch.where(units > 0, units, 1)
    centres = cluster((points - centre) / units, states)

    def guess(batch: Observations) -> Tensor:
        rows = batch.x.reshape(models.numel(), -1, batch.x.shape[-1])
        return one_hot(nearest((rows - centre) / units, centres).view(batch.seen.shape), states)

    return guess


def flat(batch: Observations) -> Tensor:
    """For transcripts: any state of a word may be anywhere, and silence is at the two ends."""
    assert batch.networks is not None
    times, lengths = torch.arange(batch.x.shape[1], device=batch.x.device), batch.lengths[:, None]
    at_an_end = times.minimum(lengths - 1 - times) <= lengths // 20
    words = batch.networks.words[:, None]
    return (words >= 0) | ((words == SILENCE) & at_an_end[..., None])


def mixture_means(
    single: GaussianMixture, batches: list[Observations], paths: list[Tensor], count: int
) -> Tensor:
    """`count` means for each state of `single`, from the frames that `paths` align with it."""
    means = single.means.flatten(0, -3)
    firsts = torch.arange(0, len(means), single.states, device=means.device)
    firsts = firsts.view(*single.batch_shape, 1, 1)
    groups = torch.cat([(firsts + p)[batch.seen] for p, batch in zip(paths, batches, strict=True)])
    drawn, used = evenly_drawn(groups, len(means), most=64 * count)
    points = torch.cat([batch.x[batch.seen] for batch in batches])[drawn]
    units = single.form.variances(single.form.square(single.scales)).sqrt()
    units = units.expand_as(single.means).flatten(0, -3)
    offsets = cluster((points - means) / units, count) * units * used[:, None, None]
    return (means + offsets).view(*single.batch_shape, single.states, count, -1)


def leading_batches(batches: Iterable[Observations], group: Group) -> list[Observations]:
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
