"""Gradient descent on the cross-entropy of the class posterior."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel

from diffnet.deep.cuda_graph import graphed
from diffnet.deep.examples import Examples
from diffnet.deep.muon import Muon
from seqbatch.ranks import Group, copy_first, summed

_WARM_UP = 0.1  # the share of the steps over which the rates rise
_LAYERS = nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d


def fit(
    model: nn.Module,
    batches: Iterable[Sequence[Tensor | None]],
    steps: int,
    *,
    rate: float = 0.01,
    layer_rate: float | None = None,
    weight_decay: float = 0.3,
    smoothing: float = 0.1,
    augment: Callable[[Examples], Examples] | None = None,
    generator: torch.Generator | None = None,
    group: Group = None,
    cuda_graph: bool = True,
) -> Tensor:
    """Train a classifier, leave it in evaluation mode, and return each step's loss.

    Muon trains the weights of linear and convolutional layers, and Adam all else. Their rates rise
    over a tenth of the steps, then fall to zero. On CUDA the encoder runs in bfloat16.

    Args:
        model: Gives logits from `(x, lengths, times)`, as a `DeepClassifier` does.
        batches: `Examples`, or tuples like them from a `DataLoader`, on any device. They are gone
            through as often as `steps` need.
        rate: The peak learning rate.
        layer_rate: Muon's, if it differs.
        weight_decay: On Muon's weights.
        smoothing: Label smoothing.
        augment: Alters each batch on the model's device, as part of the step.
        generator: On the model's device, and given to the model. If `augment` draws from it too,
            and nothing from torch's global generators, fits can run side by side on threads.
        group: Ranks that each bring batches of their own, and train one model with
            `DistributedDataParallel`.
        cuda_graph: On CUDA with no `group`, replay the step as one graph. Turn it off if the
            model or `augment` waits for the device.

    Example:
        >>> from diffnet.deep import DeepClassifier, clock_bank
        >>> labels = torch.arange(20) % 2
        >>> x = torch.randn(20, 10, 3) + 3 * labels[:, None, None]
        >>> model = DeepClassifier(nn.Linear(3, 4), clock_bank(2, 4, hidden=3, duration=9))
        >>> losses = fit(model, [(x, labels)], steps=40)
        >>> model(x).argmax(1).equal(labels)
        True
    """
    if steps < 1:
        raise ValueError(f"steps must be at least 1, not {steps}")
    device = next(model.parameters()).device
    on_cuda = device.type == "cuda"
    peaks = rate if layer_rate is None else layer_rate, rate
    rates = [torch.zeros((), device=device) for _ in peaks]  # tensors, which a graph reads anew
    optimisers = _optimisers(model, rates, weight_decay)
    shared = model if group is None else DistributedDataParallel(model, process_group=group)
    options = {} if generator is None else {"generator": generator}

    def step(batch: Examples) -> Tensor:
        x, targets, lengths, times = augment(batch) if augment else batch
        model.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, enabled=on_cuda, cache_enabled=False):
            logits = shared(x, lengths, times, **options)
            loss = cross_entropy(logits, targets, label_smoothing=smoothing)
        loss.backward()
        for optimiser in optimisers:
            optimiser.step()
        return loss.detach()

    replayed = on_cuda and cuda_graph and group is None
    stepping = graphed(step, generator, device) if replayed else nullcontext(step)
    losses = torch.empty(steps, device=device)
    model.train()
    with torch.enable_grad(), stepping as take:
        for number, batch in enumerate(islice(_repeated(batches), steps)):
            share = min((number + 1) / _WARM_UP, (steps - number) / (1 - _WARM_UP), steps) / steps
            for current, peak in zip(rates, peaks, strict=True):
                current.fill_(share * peak)
            losses[number] = take(batch.to(device))
    model.eval().zero_grad()
    copy_first(model, group)  # each rank's last batch has moved its own running statistics
    losses = summed(losses, group) / (group.size() if group else 1)
    if not losses.isfinite().all():
        raise ValueError("the loss is not finite: check the data, or lower the rate")
    return losses


def _optimisers(
    model: nn.Module, rates: list[Tensor], weight_decay: float
) -> list[torch.optim.Optimizer]:
    layers = {layer.weight for layer in model.modules() if isinstance(layer, _LAYERS)}
    weights = [parameter for parameter in model.parameters() if parameter in layers]
    others = [parameter for parameter in model.parameters() if parameter not in layers]
    return [
        Muon(weights, rates[0], weight_decay),
        torch.optim.Adam([{"params": others}], rates[1], fused=True, capturable=rates[1].is_cuda),
    ]


def _repeated(batches: Iterable[Sequence[Tensor | None]]) -> Iterator[Examples]:
    while True:
        batch = None
        for batch in batches:
            if hasattr(batch, "shape"):
                raise ValueError("each batch must be Examples or (x, targets), not one array")
            yield Examples(*batch)  # type: ignore[arg-type]
        if batch is None:
            raise ValueError("the batches ran out before the last step")
