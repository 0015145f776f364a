"""Arguments of the wrong type work, or the refusal says what to give."""

import pytest
import torch
from support.wrong_types import assert_says_what_to_give, methods, unannotated
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from diffnet import (
    Batch,
    Diffusion,
    DiffusionNetwork,
    FixedStart,
    NetworkBank,
    ParticleFilter,
    em_round,
    fit_em,
)
from diffnet.deep import DeepClassifier, Examples, clock_bank, fit, mixup, shuffled_batches

X, LABELS, LENGTHS = torch.arange(24.0).view(2, 4, 3).sin(), torch.arange(2), torch.tensor([4, 3])
MISSING = torch.zeros_like(X, dtype=torch.bool)


def net(**options):
    return DiffusionNetwork(3, 2, **options)


def bank():
    return NetworkBank(2, 3, 2, share_dispersion=True)


def custom():
    return Diffusion(nn.Linear(5, 5), 3, 2)


def deep():
    return DeepClassifier(nn.Linear(3, 4), clock_bank(2, 4, 2, duration=3))


def filtered():
    return ParticleFilter(net())


def custom_filtered():
    return ParticleFilter(custom())


def stream():
    return filtered().stream()


SCORED, GAPS = {"x": X, "keys": LABELS}, {"x": X, "missing": MISSING}


@pytest.mark.parametrize(
    ("call", "name", "tensor"),
    [
        *methods(net, "log_prob log_likelihood effective_paths hidden_paths", SCORED),
        *methods(net, "sample", {"first": X[:, 0]}, batch=2, frames=3),
        *methods(net, "simulate", {"start": torch.zeros(2, 5), "noise": torch.zeros(2, 3, 5)}),
        *methods(bank, "fit", GAPS, labels=LABELS, rounds=1),
        *methods(bank, "forward", SCORED | GAPS),
        *methods(bank, "classify", GAPS),
        *methods(bank, "by_class", {"x": X}, labels=LABELS),
        *methods(filtered, "log_prob", SCORED),
        *methods(custom_filtered, "log_prob", SCORED | GAPS),
        *methods(filtered, "filter smooth complete most_likely_path", GAPS),
        *methods(filtered, "forecast", GAPS, ahead=1),
        *methods(stream, "update", {"frame": X[:, 0], "missing": MISSING[:, 0]}),
        *methods(deep, "forward", {"x": X, "lengths": LENGTHS}),
        (lambda x: fit_em(net(), x, rounds=1), "x", X),
        (lambda missing: fit_em(net(), X, missing=missing, rounds=1), "missing", MISSING),
        (lambda x: em_round(net(), [Batch(x)]), "x", X),
        (lambda matrix: net(hidden_dispersion=matrix), "hidden_dispersion", torch.eye(2)),
        (FixedStart, "mean", torch.ones(2)),
        (lambda spread: FixedStart(torch.ones(2), spread), "spread", torch.eye(2)),
        (lambda targets: fit(deep(), [(X, targets)], 1), "targets", LABELS),
        (lambda x: mixup(Examples(x, LABELS), 2), "x", X),
        (lambda x: next(shuffled_batches(Examples(x, LABELS), 2)), "x", X),
    ],
)
def test_what_is_no_tensor_is_refused_with_advice(call, name, tensor):
    assert_says_what_to_give(call, name, tensor)


def learned(*shape):
    return nn.Parameter(torch.ones(shape))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit_em(custom(), X), r"not a Diffusion: .*ParticleFilter\(net\).log_prob"),
        (lambda: em_round(bank(), [Batch(X)]), "not a NetworkBank: .* its own fit"),
        (lambda: em_round(net(), DataLoader(X, 2)), "must be a Batch"),
        (lambda: em_round(net(), [net().sample(2, 4)]), "must be a Batch.* not Sample"),
        (lambda: fit(deep(), DataLoader(X, 2), 1), r"must be Examples or \(x, targets\)"),
        (lambda: mixup(DataLoader(X), 2), "must be Examples.* not DataLoader"),
        (lambda: net()(X, DataLoader(LENGTHS)), "lengths must be .* not this DataLoader"),
        (lambda: net()(X, times=net().sample(2, 4)), "times must be .* not this Sample"),
        (lambda: bank().fit(X, DataLoader(LABELS)), "labels must be .* not this DataLoader"),
        (lambda: net(hidden_start=torch.ones(2)), "must be a FixedStart"),
        (lambda: net(hidden_dispersion=learned(2, 2)), "give hidden_dispersion.detach"),
        (lambda: net(hidden_dispersion=learned() * torch.eye(2)), "never learned"),
        (lambda: net(leak=learned()), "leak is never learned"),
        (lambda: net(dt=learned()), "dt is never learned"),
        (lambda: net(dispersion=learned()), "set learn_dispersion"),
        (lambda: FixedStart(learned(2)), "mean is never learned"),
        (lambda: FixedStart(torch.ones(2), learned(2, 1)), "spread is never learned"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_advice(call, message):
    with unannotated(), pytest.raises(ValueError, match=message):
        call()


def test_arrays_will_do_for_labels_and_a_loader_for_batches():
    def objective(batches):
        torch.manual_seed(0)
        return em_round(net(), batches, generator=torch.Generator().manual_seed(0))

    with unannotated():
        (dealt,) = bank().by_class(X, LABELS.numpy(), LENGTHS.numpy())
    assert dealt.lengths.tolist() == [[4], [3]]
    assert objective(DataLoader(TensorDataset(X), 2)) == objective([Batch(X)])
