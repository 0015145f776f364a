"""Arguments of the wrong type are refused with what to give."""

import pytest
import torch
from support.wrong_types import assert_says_what_to_give, methods, unannotated
from torch.utils.data import DataLoader, TensorDataset

import hmm
from hmm import HMM, GaussianMixture, Hybrid, Lexicon, WordModels

X, MISSING = torch.arange(48.0).view(2, 8, 3).sin(), torch.zeros(2, 8, 3, dtype=torch.bool)
STATES, HELD_OUT = torch.arange(16).view(2, 8) % 8 // 4, torch.tensor([True, False])
CHAIN = {
    "log_initial": torch.zeros(3),
    "log_transition": torch.zeros(3, 3),
    "log_emission": X,
    "log_final": torch.zeros(3),
}
GAPS, ONES, SAID = {"x": X, "missing": MISSING}, torch.ones(2, 1, 3), ["up", "up"]


def mixture():
    return GaussianMixture(2, 3)


def hybrid():
    return Hybrid(2, 3)


def model():
    return HMM(mixture())


def words():
    return WordModels(Lexicon(["up"], states=2, silence=0), hybrid())


def package():
    return hmm


@pytest.mark.parametrize(
    ("call", "name", "tensor"),
    [
        *methods(package, "forward_backward forward_filter log_likelihood viterbi", CHAIN),
        *methods(package, "sample_paths", CHAIN),
        *methods(model, "fit scores log_likelihood forward_backward forward_filter viterbi", GAPS),
        *methods(
            words, "fit", {"x": X, "held_out": HELD_OUT, "alignment": STATES}, transcripts=SAID
        ),
        *methods(words, "log_likelihood align", {"x": X}, transcripts=SAID),
        *methods(words, "word_scores decode", {"x": X}),
        *methods(words, "decode_scores", {"scores": X[..., :2]}),
        *methods(mixture, "forward", GAPS),
        *methods(mixture, "sample", {"states": STATES}),
        *methods(
            mixture,
            "from_parameters",
            {"means": ONES, "covariances": ONES, "weights": ONES[..., 0]},
        ),
        *methods(hybrid, "forward", {"x": X}),
        *methods(hybrid, "fit", {"x": X, "targets": STATES, "held_out": HELD_OUT}),
        (lambda x: model().fit_stream([(x, None)]), "x", X),
    ],
)
def test_what_is_no_tensor_is_refused_with_advice(call, name, tensor):
    assert_says_what_to_give(call, name, tensor)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: model().fit_stream(DataLoader(X, 2)), r"must be \(x, lengths\)"),
        (lambda: model().fit_stream(DataLoader(TensorDataset(X), 2)), r"must be \(x, lengths\)"),
        (lambda: model().fit(X, labels=DataLoader(X)), "labels must be .* not this DataLoader"),
        (lambda: model()(X, DataLoader(X)), "lengths must be .* not this DataLoader"),
        (lambda: hmm.viterbi(**CHAIN, lengths=DataLoader(X)), "lengths must be"),
    ],
)
def test_a_loader_of_the_wrong_things_is_refused_with_advice(call, message):
    with unannotated(), pytest.raises(ValueError, match=message):
        call()
