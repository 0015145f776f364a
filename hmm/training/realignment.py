"""Training a hybrid: align the frames with states, teach the MLP those states, and repeat."""

import math

import torch
from torch import Tensor

from hmm.base import MarkovModel
from hmm.emissions.hybrid import Hybrid
from hmm.emissions.mixture import GaussianMixture
from hmm.inference import forward_backward, viterbi
from hmm.observations import Observations
from hmm.training.baum_welch import BaumWelch

_HELD_OUT = 0.1  # of the sequences, unless the caller names them


def realign_and_train(
    model: MarkovModel,
    hybrid: Hybrid,
    whole: Observations,
    batches: list[Observations],
    iterations: int,
    tolerance: float,
    warm_start: bool,
    held_out: Tensor | None,
    alignment: Tensor | None,
) -> Tensor:
    """Returns the held-out frames' mean log-posterior under each alignment."""
    if model.batch_shape:
        raise ValueError("a Hybrid is fitted for one model; WordModels holds many words in one")
    held_out = _held_out(whole, held_out)
    if alignment is not None:
        targets = _follow(model, whole, batches, alignment)
    elif warm_start:
        targets = _realign(model.eval(), whole, batches)
    else:
        targets = _bootstrap(model, whole, batches, iterations, tolerance)
    if not warm_start:
        hybrid.reset_parameters()
    losses = [hybrid.fit(whole.x, targets, held_out)]
    for _ in range(hybrid.realignments):
        losses.append(hybrid.fit(whole.x, _realign(model, whole, batches), held_out))
    return -torch.tensor(losses)


def _held_out(whole: Observations, given: Tensor | None) -> Tensor:
    count = len(whole.rows)
    if given is None:
        return torch.randperm(count).to(whole.rows.device) < math.ceil(_HELD_OUT * count)
    if given.dtype != torch.bool or given.shape != (count,):
        raise ValueError(f"held_out must be True or False for each of the {count} sequences")
    return given.to(whole.rows.device)


@torch.no_grad()
def _bootstrap(
    model: MarkovModel,
    whole: Observations,
    batches: list[Observations],
    iterations: int,
    tolerance: float,
) -> Tensor:
    """A first alignment, and transitions, from one Gaussian a state."""
    gaussians = GaussianMixture(model.states, whole.x.shape[-1]).to(
        model._distributions()[0].logits
    )
    trainer = BaumWelch(model, gaussians, batches)
    trainer.start(tolerance)
    trainer.run(iterations, tolerance)
    return _targets(whole, batches, [trainer.align(batch) for batch in batches])


@torch.no_grad()
def _realign(model: MarkovModel, whole: Observations, batches: list[Observations]) -> Tensor:
    """The best paths under the present emission. Transitions are estimated from them."""
    paths = []
    for batch in batches:
        best = model._infer(viterbi, batch, model._node_scores(batch))
        paths.append(batch.states_along(best.states))
    return _follow(model, whole, batches, _targets(whole, batches, paths))


@torch.no_grad()
def _follow(
    model: MarkovModel, whole: Observations, batches: list[Observations], alignment: Tensor
) -> Tensor:
    """Estimate the transitions from an alignment, and return it with −1 at unseen frames."""
    if alignment.is_floating_point() or alignment.shape != whole.seen.shape:
        raise ValueError(f"alignment must name a state for each frame: {tuple(whole.seen.shape)}")
    alignment = torch.where(whole.seen, alignment.to(whole.seen.device), -1)
    counts = []
    for batch in batches:
        given = alignment[batch.rows, : batch.x.shape[1], None]
        states = (
            torch.arange(model.states, device=given.device)
            if batch.states is None
            else batch.states[:, None]
        )
        scores = torch.where((given == states) | ~batch.seen[..., None], 0, -math.inf)
        smoothed = model._infer(forward_backward, batch, scores)
        batch.refuse_impossible(smoothed.log_likelihood, " that follows its alignment")
        counts.append(model._count(batch, smoothed))
    for distribution, parts in zip(model._distributions(), zip(*counts, strict=True), strict=True):
        distribution.estimate(torch.stack(parts).sum(0))
    return alignment


def _targets(whole: Observations, batches: list[Observations], paths: list[Tensor]) -> Tensor:
    targets = torch.full_like(whole.seen, -1, dtype=torch.int64)
    for batch, path in zip(batches, paths, strict=True):
        targets[batch.rows, : path.shape[1]] = torch.where(batch.seen, path, -1)
    return targets
