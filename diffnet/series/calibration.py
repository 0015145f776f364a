"""Calibrating logits on folds that a fit has not seen."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from diffnet.series.minimise import minimised

_FOLDS, _ENOUGH_ROWS = 3, 150


def held_out_folds(labels: Tensor, groups: Tensor | None = None) -> list[Tensor]:
    """Rising row numbers of as many folds as calibration needs. None holds all of a class.

    A fold is of whole `groups`, which count from 0, if there are enough, or else is stratified.
    """
    if groups is None or groups.max() + 1 < _FOLDS:
        order = torch.randperm(len(labels))
        groups = order[labels[order].argsort(stable=True)].argsort()
    folds: list[Tensor] = []
    for number in range(_FOLDS):
        held = groups % _FOLDS == number
        held &= torch.isin(labels, labels[~held])
        if held.any() and sum(map(len, folds)) < _ENOUGH_ROWS:
            folds.append(held.nonzero()[:, 0])
    return folds


def calibration_weights(logits: Tensor, labels: Tensor) -> Tensor:
    """The positive weights of several models' `(models, rows, classes)` whose sum predicts best.

    As in Platt's scaling, the targets allow for one more error than was seen, so that rows that
    are all right do not lead to certainty.
    """
    models, rows, classes = logits.shape
    if not rows:
        return torch.ones(models)
    logits, targets = logits.double(), one_hot(labels, classes).double()

    def loss(logs: Tensor) -> Tensor:
        mixed = torch.tensordot(logs.clamp(-10, 10).exp(), logits, 1)
        return cross_entropy(mixed, targets, label_smoothing=1 / (rows + 1))

    spreads = logits.std(2).mean(1).clamp(min=1e-3)
    return minimised(loss, -spreads.log()).clamp(-10, 10).exp().float()
