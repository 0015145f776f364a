"""Fit a network by gradient descent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tracking.faces import FaceFinder
from tracking.learning.camera import Camera
from tracking.learning.patches import Patches, Progress
from tracking.network import LipNetwork

STEPS, BATCH = 40_000, 64
_RATE, _FINE_TUNING_RATE, _WARM_UP = 4e-3, 5e-4, 30
# Where the processor has them, shorter numbers nearly halve the time of a step.
_HAS_BFLOAT16 = torch.cpu.get_capabilities().get("avx512_bf16", False)

Network = LipNetwork | FaceFinder


class Schedule(NamedTuple):
    steps: int = STEPS
    seed: int = 0
    fine_tune: bool = False
    """Whether to go on from a model's weights, gently, and not from random ones."""
    progress: Progress = lambda items, _: items


class Task(NamedTuple):
    patches: Patches
    camera: Camera
    loss: Callable[[Tensor, Tensor, Tensor], Tensor]
    negatives: int  # in a batch


def fit_network(network: Network, task: Task, schedule: Schedule, rng: np.random.Generator) -> None:
    """Train in place. False patches are drawn more often for as long as they fool the network."""
    device, steps, fine_tune = network.head.weight.device, schedule.steps, schedule.fine_tune
    patches, positives = task.patches, BATCH - task.negatives
    rate = _FINE_TUNING_RATE if fine_tune else _RATE
    with nullcontext() if fine_tune else _batch_norm(network):
        descend = _optimiser(network)
        hardness = np.full(len(patches.false), 0.3)
        for step in schedule.progress(range(steps), "Training"):
            true = rng.integers(len(patches.true), size=positives)
            false = rng.choice(len(hardness), task.negatives, p=hardness / hardness.sum())
            pictures, truth = task.camera(
                torch.from_numpy(np.concatenate([patches.true[true], patches.false[false]])),
                torch.from_numpy(patches.points[np.resize(true, BATCH)]),
            )
            with torch.autocast("cpu", enabled=_HAS_BFLOAT16):
                found, log_odds = network(pictures.to(device))
            task.loss(found, log_odds, truth[:positives].to(device)).backward()
            descend(rate * min((step + 1) / _WARM_UP, 1, 1.4 * (1 - step / steps)))
            fooled = log_odds.detach()[positives:].view(task.negatives, -1).amax(1).add(1).sigmoid()
            hardness[false] = np.maximum(hardness[false] / 2, fooled.cpu().numpy() + 0.01)


@contextmanager
def _batch_norm(network: Network) -> Iterator[None]:
    """Normalise after each convolution for a while, then fold that into the convolution."""
    body, layers, pairs = network.body, [], []
    for layer in body:
        layers.append(layer)
        if isinstance(layer, nn.Conv2d):
            layers.append(norm := nn.BatchNorm2d(layer.out_channels, device=layer.weight.device))
            pairs.append((layer, norm))
    network.body = nn.Sequential(*layers)
    yield
    for convolution, norm in pairs:
        fused = nn.utils.fuse_conv_bn_eval(convolution.eval(), norm.eval())
        convolution.load_state_dict(fused.state_dict())
    network.body = body


def _optimiser(network: Network) -> Callable[[float], None]:
    """A step at a given rate: Muon, which learns faster, for the body, and Adam for the rest."""
    weights = [weight for weight in network.body.parameters() if weight.dim() > 1]
    vectors = [vector for vector in network.body.parameters() if vector.dim() == 1]
    matrices = [_as_matrix(weight.detach()) for weight in weights]
    optimisers = [
        torch.optim.Muon(matrices, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam([*vectors, *network.head.parameters()]),
    ]

    def descend(rate: float) -> None:
        for matrix, weight in zip(matrices, weights, strict=True):
            assert weight.grad is not None
            matrix.grad = _as_matrix(weight.grad)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate
            optimiser.step()
        network.zero_grad()

    return descend


def _as_matrix(weight: Tensor) -> Tensor:
    """A view of the same memory, in which channels come last: Muon takes only matrices."""
    return weight.movedim(1, -1).view(len(weight), -1)
