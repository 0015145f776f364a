"""Fit the network by gradient descent."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tracking.learning.camera import Camera
from tracking.network import LipNetwork

MOUTHS, NEGATIVES = 52, 12  # in a batch
_OFFSET = math.log(MOUTHS / NEGATIVES)
_RATE, _FINE_TUNING_RATE, _WARM_UP = 4e-3, 5e-4, 30
_RIGHT_ENOUGH = 0.1  # the error, in mouth widths, at which confidence should be one half


def fit_network(
    network: LipNetwork,
    mouths: np.ndarray,
    lips: np.ndarray,
    negatives: np.ndarray,
    steps: int,
    rng: np.random.Generator,
    progress: Callable[[range], Iterable[int]],
    fine_tune: bool,
) -> None:
    """Train in place on grey patches: `mouths` with their `lips`, and `negatives` with none."""
    device = network.mean_lips.device
    if not fine_tune:
        network.mean_lips.copy_(torch.from_numpy(lips.mean(axis=0)))
    rate = _FINE_TUNING_RATE if fine_tune else _RATE
    camera = Camera(torch.Generator().manual_seed(int(rng.integers(2**31))))
    with nullcontext() if fine_tune else _batch_norm(network):
        descend = _optimiser(network)
        hardness = np.full(len(negatives), 0.3)  # how far each negative last fooled the network
        for step in progress(range(steps)):
            real = rng.integers(len(mouths), size=MOUTHS)
            false = rng.choice(len(negatives), NEGATIVES, p=hardness / hardness.sum())
            patches = torch.from_numpy(np.concatenate([mouths[real], negatives[false]]))
            pictures, truth = camera(patches, torch.from_numpy(lips[np.resize(real, len(patches))]))
            found, log_odds = network(pictures.to(device))
            _loss(found[:MOUTHS], truth[:MOUTHS].to(device), log_odds).backward()
            descend(rate * min((step + 1) / _WARM_UP, 1, 1.4 * (1 - step / steps)))
            fooled = (log_odds[MOUTHS:].detach() + _OFFSET).sigmoid().cpu().numpy()
            hardness[false] = np.maximum(hardness[false] / 2, fooled + 0.005)


@contextmanager
def _batch_norm(network: LipNetwork) -> Iterator[None]:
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


def _loss(found: Tensor, truth: Tensor, log_odds: Tensor) -> Tensor:
    errors = found - truth
    right = torch.sigmoid(7 * (1 - errors.detach().norm(dim=-1).mean(-1) / _RIGHT_ENOUGH))
    # The offset takes up the odds of a mouth in a batch, so that the network's start from even.
    wanted = functional.pad(right, (0, NEGATIVES))
    cross_entropy = functional.binary_cross_entropy_with_logits(log_odds + _OFFSET, wanted)
    # Heights count double: they carry most of what the lips say.
    return errors[..., 0].abs().mean() + 2 * errors[..., 1].abs().mean() + 0.08 * cross_entropy


def _optimiser(network: LipNetwork) -> Callable[[float], None]:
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
