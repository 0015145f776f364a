"""Gaussian mixtures and their training, against hmmlearn and scipy, and on awkward data."""

import copy
import math

import numpy as np
import pytest
import torch
from hmmlearn.hmm import GMMHMM, GaussianHMM
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.cluster import hierarchy
from torch.distributions import MultivariateNormal
from torch.testing import assert_close

from hmm import HMM, GaussianMixture, Topology, fully_connected, left_right
from hmm.training import clustering

FORMS = ["diagonal", "full", "tied"]


def random_model(covariance, states=3, components=1, features=2, spacing=2.0, **options):
    means = spacing * torch.randn(states, components, features, dtype=torch.float64)
    roots = torch.randn(states, components, features, 2 * features, dtype=torch.float64)
    full = roots @ roots.mT / features
    covariances = {"diagonal": full.diagonal(dim1=-2, dim2=-1), "full": full, "tied": full[0, 0]}
    weights = torch.randn(states, components, dtype=torch.float64).softmax(-1)
    mixture = GaussianMixture.from_parameters(means, covariances[covariance], weights, **options)
    transition = torch.rand(states, states).double() + states * torch.eye(states)
    topology = Topology(torch.rand(states).double(), transition)
    return HMM(mixture, topology, prior=options.get("prior", 1.0))


def as_matrices(mixture):
    covariances = mixture.covariances
    return covariances.diag_embed() if mixture.covariance == "diagonal" else covariances


def two_words(count=12, frames=15):
    """Synthetic: points that move along a curve, forwards or backwards."""
    time = torch.linspace(0, 3, frames)
    curve = torch.stack([time.sin(), time.cos(), time], -1)
    x = torch.stack([curve, curve.flip(0)]).repeat(count, 1, 1)
    return x + 0.3 * torch.randn_like(x), torch.arange(2 * count) % 2


@pytest.mark.parametrize("covariance", FORMS)
def test_the_density_is_a_mixture_of_normals(covariance, device):
    mixture, x = random_model(covariance, components=2).emission, torch.randn(4, 5, 2).double()
    each = MultivariateNormal(mixture.means, as_matrices(mixture)).log_prob(x[..., None, None, :])
    expected = (each + mixture.weights()).logsumexp(-1)
    assert_close(mixture.to(device)(x.to(device)).cpu(), expected)


@pytest.mark.parametrize("covariance", FORMS)
@pytest.mark.parametrize("components", [1, 2])
def test_scores_and_one_step_are_hmmlearns(covariance, components):
    if components > 1 and covariance == "tied":
        pytest.skip("hmmlearn ties a mixture's covariances within each state only")
    model = random_model(covariance, components=components, prior=0.0).requires_grad_(False)
    mixture, lengths = model.emission, torch.tensor([60, 45, 80])
    x = model.sample(3, 80)[0] + 0.3
    joined = torch.cat([sequence[:length] for sequence, length in zip(x, lengths, strict=True)])
    options = {"covariance_type": covariance[:4], "n_iter": 1, "init_params": ""}
    if components == 1:
        peer = GaussianHMM(3, covars_prior=0, **options)
        peer.means_, peer.covars_ = (
            mixture.means[:, 0].numpy().copy(),
            mixture.covariances.squeeze().numpy(),
        )
    else:
        peer = GMMHMM(3, components, **options)
        peer.means_, peer.covars_ = mixture.means.numpy().copy(), mixture.covariances.numpy()
        peer.weights_ = mixture.weights().exp().numpy()
    peer.startprob_, peer.transmat_ = (
        model.initial().exp().numpy(),
        model.transition().exp().numpy(),
    )
    assert model(x, lengths).sum().item() == pytest.approx(peer.score(joined, lengths))
    assert model.viterbi(x[:1, :60]).states[0].tolist() == peer.predict(joined[:60]).tolist()

    before = mixture.means.clone()
    model.fit(x, lengths, iterations=1, warm_start=True)
    peer.fit(joined.numpy(), lengths.numpy())
    np.testing.assert_allclose(model.initial().exp(), peer.startprob_, atol=1e-9)
    np.testing.assert_allclose(model.transition().exp(), peer.transmat_, atol=1e-9)
    np.testing.assert_allclose(mixture.means.squeeze(), peer.means_, atol=1e-9)
    if components == 1:
        found = as_matrices(mixture).squeeze().expand(3, 2, 2)
    else:  # hmmlearn measures a mixture's scatter about the means that it had before the step
        np.testing.assert_allclose(mixture.weights().exp(), peer.weights_, atol=1e-9)
        moved = mixture.means - before
        extra = (
            moved.square() if covariance == "diagonal" else moved[..., None] * moved[..., None, :]
        )
        found = mixture.covariances + extra
    np.testing.assert_allclose(found, peer.covars_, atol=1e-9)


@settings(max_examples=20)
@given(
    st.sampled_from(FORMS),
    st.integers(1, 3),
    st.sampled_from([fully_connected, left_right]),
    st.sampled_from([0.0, 1.0, 20.0]),
    st.sampled_from([1e-3, 0.8]),
    st.integers(0, 999),
)
def test_em_never_lowers_its_objective(covariance, components, topology, prior, floor, seed):
    torch.manual_seed(seed)
    x, lengths = torch.randn(5, 20, 3).double().cumsum(1), torch.randint(1, 21, (5,))
    mixture = GaussianMixture(4, 3, components, covariance, prior=prior, variance_floor=floor)
    model = HMM(mixture, topology(4), prior=prior).fit(x, lengths, iterations=12, tolerance=0)
    assert len(model.history) == 12
    assert (model.history.diff() > -1e-10).all()
    if prior == 0:
        assert_close(model.history[-1], model(x, lengths).sum().detach() / lengths.sum())


@pytest.mark.parametrize("seed", range(6))
def test_the_start_needs_no_luck(seed):
    """It ends as high as a start from the true parameters does, whatever the global seed is."""
    torch.manual_seed(seed)
    truth = random_model("diagonal", states=8, features=4, spacing=6)
    x = truth.sample(4, 500)[0]
    model = HMM(GaussianMixture(8, 4)).fit(x)
    assert model(x).sum() > truth.fit(x, warm_start=True)(x).sum() - 2
    assert_close(HMM(GaussianMixture(8, 4)).fit(x).state_dict(), model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("count", [1, 7, 30])
def test_merging_many_pairs_at_once_is_wards_rule(count):
    points = torch.randn(2, 60, 3).double()
    merged = clustering._ward(points, torch.ones(2, 60, 1).double(), count)
    for own, centres in zip(points, merged, strict=True):
        labels = torch.from_numpy(hierarchy.fcluster(hierarchy.ward(own), count, "maxclust"))
        means = torch.stack([own[labels == label].mean(0) for label in labels.unique()])
        assert_close(centres[centres[:, 0].argsort()], means[means[:, 0].argsort()])


def test_mixtures_find_clusters_within_a_state():
    means = torch.tensor([[[-3.0, 3], [3, -3]], [[17, 17], [23, 23]]])
    x = HMM(GaussianMixture.from_parameters(means, torch.ones(2, 2, 2)), left_right(2)).sample(
        300, 4
    )[0]
    found = HMM(GaussianMixture(2, 2, 2), left_right(2)).fit(x).emission.means
    assert_close(found.take_along_dim(found[..., :1].argsort(1), 1), means, rtol=0, atol=0.3)


@pytest.mark.parametrize("covariance", FORMS)
def test_samples_follow_the_density(covariance):
    mixture = random_model(covariance, components=2).emission.requires_grad_(False)
    direction, weights = torch.tensor([0.6, -0.8]).double(), mixture.weights()[1].exp().numpy()
    spreads = (as_matrices(mixture).expand(3, 2, 2, 2)[1] @ direction @ direction).sqrt()
    normals = stats.norm(mixture.means[1] @ direction, spreads)
    drawn = mixture.sample(torch.ones(1, 20_000, dtype=torch.int64))[0] @ direction

    def p_value(values):
        return stats.kstest(values, lambda at: normals.cdf(at[:, None]) @ weights).pvalue

    assert p_value(drawn) > 1e-3
    assert p_value(drawn.mean() + 1.15 * (drawn - drawn.mean())) < 1e-3


@pytest.mark.parametrize("covariance", FORMS)
@pytest.mark.parametrize("topology", [fully_connected, left_right])
def test_models_in_a_batch_train_as_they_would_alone(covariance, topology, device):
    (x, labels), lengths = two_words(), torch.randint(8, 16, (24,))
    x, labels, lengths = x[3:].double().to(device), labels[3:], lengths[3:]

    def model(*batch_shape):
        return HMM(GaussianMixture(3, 3, 1, covariance, batch_shape=batch_shape), topology(3)).to(
            device
        )

    together = model(2).fit(x, lengths, labels=labels)
    if topology is left_right:  # k-means may draw other frames from a padded group
        for word in range(2):
            alone = model().fit(x[labels == word], lengths[labels == word])
            assert_close(together(x, lengths)[word], alone(x, lengths))
    assert together.sample(4, 6)[0].shape == (2, 4, 6, 3)


@pytest.mark.parametrize("components", [1, 2])
def test_a_stream_trains_as_its_pieces_would_together(components):
    (x, labels), lengths = two_words(), torch.randint(8, 16, (24,))
    model = HMM(GaussianMixture(3, 3, components, batch_shape=(2,)), left_right(3))
    model.fit(x.double(), lengths, labels=labels, iterations=1)
    pieces = list(zip(*(t.split([1, 16, 7]) for t in (x.double(), lengths, labels)), strict=True))
    options = {"iterations": 5, "warm_start": components > 1}  # clustering depends on the order
    streamed = copy.deepcopy(model).fit_stream(pieces, **options)
    model.fit(x.double(), lengths, labels=labels, **options)
    assert_close(streamed.state_dict(), model.state_dict())
    assert_close(streamed.history, model.history)


@pytest.mark.parametrize("covariance", FORMS)
@pytest.mark.parametrize(("scale", "shift"), [(1e-4, 0), (1e4, 0), (1, 1e4)])
def test_units_do_not_matter_in_float32(covariance, scale, shift):
    x, labels = two_words()
    model = HMM(GaussianMixture(3, 3, 2, covariance, batch_shape=(2,)), left_right(3))
    expected = model.fit(x, labels=labels)(x) - x[0].numel() * math.log(scale)
    moved = x * scale + shift
    assert_close(model.fit(moved, labels=labels)(moved), expected, rtol=0.02, atol=0.5)


@pytest.mark.parametrize("covariance", FORMS)
def test_constant_and_repeated_features_leave_the_ranking_alone(covariance):
    x, labels = two_words()

    def scores(x):
        model = HMM(GaussianMixture(3, x.shape[-1], 1, covariance, batch_shape=(2,)), left_right(3))
        scores = model.fit(x, labels=labels)(x)
        assert model.emission.form.variances(model.emission.scales).min() > 1e-3
        return scores

    for value in (0.0, 0.1, 12345.678):
        constant = scores(torch.cat([x, torch.full_like(x[..., :1], value)], -1))
        assert_close(constant + 15 * math.log(2 * math.pi) / 2, scores(x), rtol=1e-3, atol=1e-2)
    assert torch.equal(scores(torch.cat([x, x[..., :1]], -1)).argmax(0), labels)


def test_states_that_are_far_apart_keep_their_own_variances_in_float32():
    x = torch.randn(1, 2000, 1) + 300 * (torch.arange(2000) // 100 % 2)[:, None]
    variances = HMM(GaussianMixture(2, 1)).fit(x).emission.covariances
    assert_close(variances, torch.ones(2, 1, 1), rtol=0.15, atol=0)


@pytest.mark.parametrize("topology", [fully_connected, left_right])
def test_a_frame_100_deviations_away_is_survived(topology):
    x = torch.randn(1, 31, 2)
    model, x[0, 30] = HMM(GaussianMixture(3, 2), topology(3)).fit(x[:, :30]), 100
    assert model(x).isfinite().all()
    assert model.fit(x)(x).isfinite().all()
    assert_close(model.transition().exp().sum(-1), torch.ones(3))


@pytest.mark.parametrize("covariance", FORMS)
@pytest.mark.parametrize("prior", [0.0, 1.0])
@pytest.mark.parametrize(
    ("topology", "frames"), [(left_right, 3), (left_right, 1), (fully_connected, 1)]
)
def test_five_states_train_on_shorter_clips(covariance, prior, topology, frames):
    model = HMM(GaussianMixture(5, 2, 2, covariance, prior=prior), topology(5), prior=prior)
    model.fit(torch.randn(4, frames, 2))
    assert all(parameter.isfinite().all() for parameter in model.parameters())
    assert model(torch.randn(2, 9, 2)).isfinite().all()


def test_missing_frames_are_summed_out():
    model, x = random_model("diagonal"), torch.randn(2, 3, 2).double()
    missing = torch.tensor([[False, True, False], [True, True, True]])
    holes = x.masked_fill(missing[..., None], math.nan)
    first, _, last = model.scores(x)[0].exp()
    expected = (model.initial().exp() * first) @ model.transition().exp().matrix_power(2) @ last
    assert_close(model(holes, missing=missing), torch.stack([expected.log(), expected * 0]))

    x, missing = model.sample(4, 50)[0], torch.rand(4, 50) < 0.3
    fits = [
        copy.deepcopy(model).fit(x.masked_fill(missing[..., None], v), missing=missing)
        for v in (math.nan, 9.0)
    ]
    assert_close(*(fit.state_dict() for fit in fits))
    assert (fits[0].history.diff() > -1e-10).all()
