"""Fitting a model, in the way that suits its emission."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from hmm.base import MarkovModel
from hmm.emissions.hybrid import Hybrid
from hmm.emissions.mixture import GaussianMixture
from hmm.inference import log_likelihood
from hmm.observations import Observations, check_features
from hmm.training.baum_welch import BaumWelch
from hmm.training.realignment import realign_and_train
from seqbatch import Reiterable, length_buckets
from seqbatch.checks import check_optional_tensors
from seqbatch.chunks import chunk_elements
from seqbatch.ranks import Group, copy_first


def buckets(whole: Observations, states: int, emission: torch.nn.Module) -> list[Observations]:
    """Sequences of like length, in groups that keep an iteration's memory small."""
    if not whole.seen.any():
        return []
    lengths = whole.lengths.reshape(-1, whole.lengths.shape[-1])
    width = states * getattr(emission, "components", 1)
    groups = length_buckets(
        lengths.amax(0), chunk_elements(lengths.device) // (width * len(lengths))
    )
    if len(groups) == 1 and int(lengths.max()) == whole.seen.shape[-1]:
        return [whole]
    return [whole.part(rows) for rows in groups]


def fit(
    model: MarkovModel,
    whole: Observations,
    batches: list[Observations],
    iterations: int,
    tolerance: float,
    warm_start: bool,
    held_out: Tensor | None,
    alignment: Tensor | None = None,
) -> None:
    """`batches` are the parts of `whole`. Sets `model.history`."""
    emission = model.emission
    check_optional_tensors(held_out=held_out, alignment=alignment)
    if not isinstance(emission, Hybrid) and (held_out is not None or alignment is not None):
        raise ValueError("held_out and alignment are for a Hybrid emission")
    _prepare(model, batches, iterations)
    if isinstance(emission, GaussianMixture):
        model.history = _baum_welch(model, emission, batches, iterations, tolerance, warm_start)
    elif isinstance(emission, Hybrid):
        model.history = realign_and_train(
            model, emission, whole, batches, iterations, tolerance, warm_start, held_out, alignment
        )
    else:
        model.history = _ascend(model, batches, iterations)
    model.eval()


def fit_stream(
    model: MarkovModel,
    pieces: Iterable[Any],
    split: Callable[..., list[Observations]],
    iterations: int,
    tolerance: float,
    warm_start: bool,
    group: Group,
) -> None:
    """`fit`, with the batches made by `split(*piece)` in each pass."""
    if not isinstance(model.emission, GaussianMixture):
        raise ValueError("only a GaussianMixture is fitted from a stream")
    if iter(pieces) is pieces:
        raise ValueError("pieces are read once an iteration, so they cannot be an iterator")

    def batches_of(piece: Any) -> list[Observations]:
        if hasattr(piece, "shape") or len(piece) < 2:
            raise ValueError("each piece must be (x, lengths), where lengths may be None")
        return split(*piece)

    batches = Reiterable(lambda: (batch for piece in pieces for batch in batches_of(piece)))
    _prepare(model, batches, iterations)
    copy_first(model, group)
    model.history = _baum_welch(
        model, model.emission, batches, iterations, tolerance, warm_start, group
    )
    model.eval()


@torch.no_grad()
def _prepare(model: MarkovModel, batches: Iterable[Observations], iterations: int) -> None:
    """Refuse what cannot be trained on, before any parameter changes."""
    if iterations < 1:
        raise ValueError(f"iterations must be at least 1, not {iterations}")
    dtypes = set()
    for batch in batches:
        check_features(batch.x, getattr(model.emission, "features", None))
        dtypes.add(batch.x.dtype)
        if not model._ends_anywhere():
            nodes = model.states if batch.states is None else batch.states.shape[1]
            nothing = batch.x.new_zeros(*batch.seen.shape, nodes)
            batch.refuse_impossible(model._infer(log_likelihood, batch, nothing))
    if not dtypes:
        raise ValueError("there are no frames to train on")
    if torch.float64 in dtypes:
        with torch.inference_mode(False):
            model.double()  # or the means could not hold the data's digits


def _baum_welch(
    model: MarkovModel,
    mixture: GaussianMixture,
    batches: Iterable[Observations],
    iterations: int,
    tolerance: float,
    warm_start: bool,
    group: Group = None,
) -> Tensor:
    if mixture.batch_shape != model.batch_shape:
        raise ValueError(f"to be fitted, the emission needs batch_shape={model.batch_shape}")
    with torch.inference_mode():
        trainer = BaumWelch(model, mixture, batches, group)
        if not warm_start:
            trainer.start(tolerance)
        history = trainer.run(iterations, tolerance)
    return history.clone()


def _ascend(model: MarkovModel, batches: list[Observations], iterations: int) -> Tensor:
    """For any other emission: L-BFGS on the log-likelihood, from the present parameters."""
    frames, history = sum(int(batch.seen.sum()) for batch in batches), []
    optimiser = torch.optim.LBFGS(
        model.parameters(), max_iter=5 * iterations, line_search_fn="strong_wolfe"
    )

    def loss() -> float:
        optimiser.zero_grad()
        prior = sum(each.log_prior().sum() for each in model._distributions()) / frames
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
