"""What every model must do, whatever its emission, and what it must refuse."""

import math

import pytest
import torch
from support.sentences import synthetic_sentences
from torch import nn
from torch.testing import assert_close

from hmm import HMM, GaussianMixture, Hybrid, Topology, fully_connected, left_right


class Poisson(nn.Module):
    def __init__(self, rates):
        super().__init__()
        self.log_rates = nn.Parameter(torch.tensor(rates).log())

    def forward(self, x):
        return x * self.log_rates - self.log_rates.exp() - torch.lgamma(x + 1)


MODELS = {
    "diagonal": lambda: HMM(GaussianMixture(4, 5, 2), left_right(4)),
    "full": lambda: HMM(GaussianMixture(4, 5, 1, "full")),
    "tied": lambda: HMM(GaussianMixture(4, 5, 2, "tied"), left_right(4, jump=2, must_finish=True)),
    "hybrid": lambda: HMM(Hybrid(4, 5, hidden=[8], context=2, dropout=0.2, epochs=2)),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", MODELS)
def test_a_model_fits_saves_and_scores_ragged_batches(name, dtype, device):
    x, lengths, _, _ = synthetic_sentences(12)
    x = x.masked_fill((torch.arange(x.shape[1]) >= lengths[:, None])[..., None], math.nan).to(
        device, dtype
    )
    model = MODELS[name]().to(device).fit(x, lengths, iterations=3)
    fresh = MODELS[name]().to(device, dtype).eval()
    fresh.load_state_dict(model.state_dict())
    scores = fresh(x.requires_grad_(), lengths)
    assert scores.dtype == dtype
    assert_close(
        scores, torch.cat([model(row[None, :n]) for row, n in zip(x, lengths, strict=True)])
    )
    assert_close(scores, model.forward_filter(x, lengths).log_likelihood)
    gradients = torch.autograd.grad(scores.sum(), [x, *fresh.parameters()], allow_unused=True)
    assert all(gradient is None or gradient.isfinite().all() for gradient in gradients)
    assert gradients[0].abs().sum() > 0
    assert model(x[:0]).shape == (0,)
    assert model(x[:, :0]).tolist() == [0] * 12
    with torch.autocast(device.type):
        assert model(x, lengths).dtype == dtype


@pytest.mark.parametrize("covariance", ["diagonal", "full", "tied"])
def test_gradients_reach_the_frames_and_every_parameter(covariance):
    model = HMM(GaussianMixture(2, 2, 2, covariance), left_right(2)).double()
    names = [name for name, _ in model.named_parameters()]

    def score(x, *values):
        return torch.func.functional_call(model, dict(zip(names, values, strict=True)), x)

    x = torch.randn(2, 3, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(score, (x, *model.parameters()))


def test_any_module_is_an_emission_and_can_be_fitted():
    states = torch.arange(1000) // 50 % 2
    counts = torch.poisson(torch.tensor([2.0, 12.0])[states])[None, :, None]
    model = HMM(Poisson([4.0, 6.0]), fully_connected(2)).fit(counts)
    assert_close(model.emission.log_rates.exp(), torch.tensor([2.0, 12.0]), rtol=0.1, atol=0)
    assert (model.viterbi(counts).states[0] == states).float().mean() > 0.99


def test_an_optimiser_with_weight_decay_keeps_forbidden_transitions_forbidden():
    model, x = MODELS["diagonal"](), torch.randn(3, 9, 5)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.001, weight_decay=0.1)
    before = model(x).sum()
    (-before).backward()
    optimiser.step()
    assert model(x).sum() > before
    assert torch.equal(model.transition().isfinite(), left_right(4).transition.bool())


X = torch.arange(30.0).view(2, 5, 3)


def model(**options):
    return HMM(GaussianMixture(6, 3, **options), left_right(6, must_finish=True))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: model()(X.where(X != 22, math.nan)), "nan in sequence 1, at frame 2"),
        (lambda: model().fit(X.where(X != 4, math.inf)), "inf in sequence 0, at frame 1"),
        (lambda: model()(X[..., :2]), "x has 2 features, but the model takes 3"),
        (lambda: HMM.fit.__wrapped__(model(), X[0]), "seqbatch.pad"),
        (lambda: model().fit(X), "sequence 0 has no legal path through its 5 frames"),
        (lambda: model().fit(X[:0]), "no frames to train on"),
        (lambda: model().fit(X, iterations=0), "iterations must be"),
        (lambda: model().fit(X[None]), "batch_shape is"),
        (lambda: model().fit(X, labels=torch.tensor([0, 1])), "labels need batch_shape"),
        (lambda: model(batch_shape=(3,)).fit(X, labels=torch.tensor([0, 3])), "from 0 to 2"),
        (
            lambda: HMM(GaussianMixture(2, 3, batch_shape=(3,))).fit(
                X, labels=torch.tensor([0, 2])
            ),
            "no frames",
        ),
        (lambda: model().fit_stream(iter([(X, None)])), "cannot be an iterator"),
        (lambda: model().fit(X, held_out=torch.tensor([True, False])), "for a Hybrid"),
        (lambda: model().sample(1, 3), "no legal path of 3 frames"),
        (lambda: model(covariance="spherical"), "covariance must be one of"),
        (lambda: model(prior=-1.0), "prior must be"),
        (lambda: HMM(GaussianMixture(6, 3), left_right(5)), "has 6 states, but 5"),
        (lambda: HMM(nn.Linear(3, 4)), "give a topology"),
        (lambda: HMM(nn.Linear(3, 4), left_right(5))(X), "must give 5 scores a frame"),
        (lambda: HMM(nn.Linear(3, 4), left_right(4)).sample(1, 1), "Linear cannot draw"),
        (lambda: HMM(nn.Identity(), Topology(torch.ones(2), torch.eye(2).log())), "probabilities"),
        (lambda: GaussianMixture.from_parameters(X, torch.ones(3, 3)), "positive definite"),
        (lambda: GaussianMixture.from_parameters(X, -X), "positive definite"),
        (lambda: GaussianMixture.from_parameters(X, X[0]), "one of the shapes"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_float64_model_keeps_its_digits_in_a_fresh_one():
    x = torch.randn(4, 30, 2).double() + 1e8
    fitted, fresh = HMM(GaussianMixture(3, 2)).fit(x), HMM(GaussianMixture(3, 2))
    fresh.load_state_dict(fitted.state_dict())
    assert torch.equal(fresh(x), fitted(x))
