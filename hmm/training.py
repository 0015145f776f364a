"""Fitting a model, in the way that suits its emission."""

import math

import torch
from torch import Tensor

from hmm.base import MarkovModel
from hmm.batches import Batch, check_features
from hmm.baum_welch import BaumWelch
from hmm.hybrid import Hybrid
from hmm.inference import forward_backward, log_likelihood, viterbi
from hmm.mixture import GaussianMixture
from seqbatch import length_buckets

_ELEMENTS = 2**19  # of the largest temporary of a bucket, so that it stays in cache
_HELD_OUT = 0.1  # of the sequences, unless the caller names them


def buckets(whole: Batch, states: int, emission: torch.nn.Module) -> list[Batch]:
    """Sequences of like length, in groups that keep an iteration's memory small."""
    if not whole.seen.any(-1).any(-1).all():
        raise ValueError("a model has no frames to train on")
    lengths = whole.lengths.reshape(-1, whole.lengths.shape[-1])
    width = states * getattr(emission, "components", 1)
    groups = length_buckets(lengths.amax(0), _ELEMENTS // (width * len(lengths)))
    return [whole.part(rows) for rows in groups]


def fit(
    model: MarkovModel,
    whole: Batch,
    batches: list[Batch],
    iterations: int,
    tolerance: float,
    warm_start: bool,
    held_out: Tensor | None,
    alignment: Tensor | None = None,
) -> None:
    """`batches` are the parts of `whole`. Sets `model.history`."""
    emission = model.emission
    check_features(whole.x, getattr(emission, "features", None))
    if iterations < 1:
        raise ValueError(f"iterations must be at least 1, not {iterations}")
    if not isinstance(emission, Hybrid) and (held_out is not None or alignment is not None):
        raise ValueError("held_out and alignment are for a Hybrid emission")
    for batch in batches:
        nodes = model.states if batch.states is None else batch.states.shape[1]
        nothing = whole.x.new_zeros(*batch.seen.shape, nodes)
        _refuse_impossible(batch, model._infer(log_likelihood, batch, nothing).detach())
    if whole.x.dtype == torch.float64:
        model.double()  # or the means could not hold the data's digits
    if isinstance(emission, GaussianMixture):
        if emission.batch_shape != model.batch_shape:
            raise ValueError(f"to be fitted, the emission needs batch_shape={model.batch_shape}")
        with torch.no_grad():
            trainer = BaumWelch(model, emission, batches)
            if not warm_start:
                trainer.start(tolerance)
            model.history = trainer.run(iterations, tolerance)
    elif isinstance(emission, Hybrid):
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
            emission.reset_parameters()
        losses = [emission.fit(whole.x, targets, held_out)]
        for _ in range(emission.realignments):
            losses.append(emission.fit(whole.x, _realign(model, whole, batches), held_out))
        model.history = -torch.tensor(losses)
    else:
        model.history = _ascend(model, batches, iterations)
    model.eval()


def _refuse_impossible(batch: Batch, scores: Tensor, kind: str = "") -> None:
    for place in (scores.view(batch.lengths.shape) == -math.inf).nonzero()[:1].tolist():
        raise ValueError(
            f"sequence {int(batch.rows.expand_as(batch.lengths)[*place])} has no legal path"
            f"{kind} through its {int(batch.lengths[*place])} frames"
        )


def _held_out(whole: Batch, given: Tensor | None) -> Tensor:
    count = len(whole.rows)
    if given is None:
        return torch.randperm(count).to(whole.rows.device) < math.ceil(_HELD_OUT * count)
    if given.dtype != torch.bool or given.shape != (count,):
        raise ValueError(f"held_out must be True or False for each of the {count} sequences")
    return given.to(whole.rows.device)


@torch.no_grad()
def _bootstrap(
    model: MarkovModel, whole: Batch, batches: list[Batch], iterations: int, tolerance: float
) -> Tensor:
    """A first alignment, and transitions, from one Gaussian a state."""
    gaussians = GaussianMixture(model.states, whole.x.shape[-1]).to(model._choices()[0].logits)
    trainer = BaumWelch(model, gaussians, batches)
    trainer.start(tolerance)
    trainer.run(iterations, tolerance)
    return _targets(whole, batches, trainer.align())


@torch.no_grad()
def _realign(model: MarkovModel, whole: Batch, batches: list[Batch]) -> Tensor:
    """The best paths under the present emission. Transitions are estimated from them."""
    paths = []
    for batch in batches:
        best = model._infer(viterbi, batch, model._node_scores(batch))
        paths.append(batch.states_along(best.states))
    return _follow(model, whole, batches, _targets(whole, batches, paths))


@torch.no_grad()
def _follow(model: MarkovModel, whole: Batch, batches: list[Batch], alignment: Tensor) -> Tensor:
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
        _refuse_impossible(batch, smoothed.log_likelihood, " that follows its alignment")
        counts.append(model._count(batch, smoothed))
    for choices, parts in zip(model._choices(), zip(*counts, strict=True), strict=True):
        choices.estimate(torch.stack(parts).sum(0))
    return alignment


def _targets(whole: Batch, batches: list[Batch], paths: list[Tensor]) -> Tensor:
    targets = torch.full_like(whole.seen, -1, dtype=torch.int64)
    for batch, path in zip(batches, paths, strict=True):
        targets[batch.rows, : path.shape[1]] = torch.where(batch.seen, path, -1)
    return targets


def _ascend(model: MarkovModel, batches: list[Batch], iterations: int) -> Tensor:
    """For any other emission: L-BFGS on the log-likelihood, from the present parameters."""
    frames, history = sum(int(batch.seen.sum()) for batch in batches), []
    optimiser = torch.optim.LBFGS(
        model.parameters(), max_iter=5 * iterations, line_search_fn="strong_wolfe"
    )

    def loss() -> float:
        optimiser.zero_grad()
        prior = sum(choices.log_prior().sum() for choices in model._choices()) / frames
        total = _backward(-torch.as_tensor(prior))
        for batch in batches:
            scores = model._infer(log_likelihood, batch, model._node_scores(batch))
            total += _backward(-scores.sum() / frames)
        history.append(-total)
        return total

    model.eval()  # a line search needs the same loss each time
    optimiser.step(loss)
    optimiser.zero_grad()
    return torch.tensor(history).cummax(0).values


def _backward(loss: Tensor) -> float:
    loss.backward()
    return loss.item()
