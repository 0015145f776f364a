"""Missing frames and missing features."""

import copy
import math

import pytest
import torch
from torch import nn
from torch.distributions import MultivariateNormal
from torch.testing import assert_close

from hmm import HMM, GaussianMixture, Hybrid, Topology, fully_connected, left_right
from hmm.observations import as_observations

FORMS = ["diagonal", "full", "tied"]
COVARIANCE = torch.tensor([[1.0, 0.8, 0.3], [0.8, 1.0, 0.0], [0.3, 0.0, 2.0]]).double()


def known_model(form, components=1):
    means = 3 * torch.randn(2, components, 3).double()
    full = COVARIANCE.expand(2, components, 3, 3)
    shapes = {"diagonal": full.diagonal(dim1=-2, dim2=-1), "full": full, "tied": COVARIANCE}
    topology = Topology(torch.ones(2), 1 + 9 * torch.eye(2))
    return HMM(GaussianMixture.from_parameters(means, shapes[form]), topology).double()


def with_holes(x, share):
    missing = torch.rand(x.shape) < share
    return x.masked_fill(missing.to(x.device), math.nan), None, missing


def test_unseen_values_repeat_a_seen_one_and_never_become_zero():
    x, lengths = torch.arange(1.0, 9).view(2, 4, 1), torch.tensor([4, 0])
    missing = torch.tensor([[True, False, True, False], [False] * 4])
    assert as_observations(x, lengths, missing).x.flatten().tolist() == [2, 2, 2, 4, 2, 2, 2, 2]
    filled = as_observations(torch.cat([x, -x], -1), lengths, torch.stack([missing, ~missing], -1))
    assert filled.x[..., 1].flatten().tolist() == [-1, -1, -3, -3, -1, -1, -1, -1]


@pytest.mark.parametrize("form", FORMS)
def test_missing_features_are_integrated_out(form, device):
    model = known_model(form, components=2)
    x, _, missing = with_holes(torch.randn(1, 30, 3).double(), 0.5)
    covariance = COVARIANCE.diag().diag() if form == "diagonal" else COVARIANCE
    expected = torch.zeros(1, 30, 2).double()
    for t, seen in enumerate(~missing[0]):
        if seen.any():
            normal = MultivariateNormal(model.emission.means[..., seen], covariance[seen][:, seen])
            expected[0, t] = normal.log_prob(x[0, t, seen]).logsumexp(-1) - math.log(2)
    x = x.to(device).requires_grad_()
    scores = model.to(device).scores(x, missing=missing)
    assert_close(scores.cpu(), expected)
    (slope,) = torch.autograd.grad(scores.sum(), x)
    assert torch.equal(slope.cpu() == 0, missing)


@pytest.mark.parametrize("form", FORMS)
def test_a_fit_with_missing_features_ends_at_a_maximum_near_the_truth(form, device):
    truth = known_model(form)
    given = with_holes(truth.sample(20, 60)[0].to(device), 0.4)
    model = HMM(GaussianMixture(2, 3, 1, form, prior=0.0), prior=0.0).to(device)
    model.fit(*given, iterations=60, tolerance=1e-9)
    assert (model.history.diff() > -1e-10).all()
    slopes = torch.autograd.grad(model(*given).sum(), [model.emission.means, model.emission.scales])
    assert max(slope.abs().max() for slope in slopes) < 0.1
    found = model.emission.means.cpu()
    order = torch.cdist(truth.emission.means[:, 0], found[:, 0]).argmin(1)
    assert_close(found[order], truth.emission.means, rtol=0, atol=0.25)
    assert_close(model.emission.covariances.cpu(), truth.emission.covariances, rtol=0.25, atol=0.2)


@pytest.mark.parametrize("form", FORMS)
def test_words_and_streams_fit_where_a_feature_is_never_seen(form):
    (x, _, missing), labels = with_holes(torch.randn(8, 9, 3).double(), 0.2), torch.arange(8) % 2
    missing[::2, :, 1], missing[6:], x[6:] = True, False, torch.randn(2, 9, 3)
    missing[6, :, 1] = True
    model = HMM(GaussianMixture(2, 3, 2, form, batch_shape=(2,)), left_right(2))
    model.fit(x, None, missing, labels=labels, iterations=2)
    pieces = [(x[:7], None, labels[:7], missing[:7]), (x[7:], None, labels[7:])]
    streamed = copy.deepcopy(model).fit_stream(pieces, iterations=2, warm_start=True)
    model.fit(x, None, missing, labels=labels, iterations=2, warm_start=True)
    assert model(x, None, missing).isfinite().all()
    assert_close(streamed.state_dict(), model.state_dict())


def test_a_hybrid_holds_the_last_value_and_another_emission_must_take_the_marks():
    given = with_holes(torch.randn(10, 9, 3), 0.3)
    model = HMM(Hybrid(2, 3, [4], epochs=1), left_right(2)).fit(*given, iterations=2)
    assert model(*given).isfinite().all()
    with pytest.raises(ValueError, match=r"Linear\.forward must take `missing`"):
        HMM(nn.Linear(3, 2), fully_connected(2)).fit(*given)
