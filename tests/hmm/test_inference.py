"""The engine against every path of tiny models, hmmlearn, and finite differences."""

import math

import numpy as np
import pytest
import torch
from hmmlearn import _hmmc
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.chains import TOPOLOGIES, arguments, every_path, random_chains
from torch.nn.functional import one_hot
from torch.testing import assert_close

from hmm import forward_backward, forward_filter, log_likelihood, sample_paths, viterbi


@given(st.integers(1, 4), st.integers(1, 5), st.sampled_from(TOPOLOGIES), st.integers(0, 999))
def test_inference_agrees_with_listing_every_path(states, frames, topology, seed):
    torch.manual_seed(seed)
    c = random_chains(states, topology, [frames], models=1)
    initial, transition, final, emission = (
        c.initial[0],
        c.transition[0],
        c.final[0],
        c.emission[0, 0],
    )
    paths, weights = every_path(initial, transition, emission, final)
    shares, visits = weights.softmax(0).nan_to_num(0), one_hot(paths, states).double()

    result = forward_backward(initial, transition, emission[None], log_final=final)
    assert_close(result.log_likelihood[0], weights.logsumexp(0))
    assert_close(result.posteriors[0], torch.einsum("p,pts->ts", shares, visits))
    pairs = torch.einsum("p,pti,ptj->ij", shares, visits[:, :-1], visits[:, 1:])
    assert_close(result.transition_counts, pairs)
    assert_close(log_likelihood(*arguments(c))[0], result.log_likelihood)

    best = viterbi(initial, transition, emission[None], log_final=final)
    assert_close(best.log_probability[0], weights.max())
    expected = paths[weights.argmax()].tolist() if weights.max() > -math.inf else [-1] * frames
    assert best.states[0].tolist() == expected

    filtered = forward_filter(initial, transition, emission[None]).log_filtered[0].exp()
    for t in range(frames):
        paths, weights = every_path(initial, transition, emission[: t + 1], torch.zeros(states))
        expected = weights.softmax(0).nan_to_num(0) @ one_hot(paths[:, -1], states).double()
        assert_close(filtered[t], expected)


@pytest.mark.parametrize("topology", ["dense", "left_right"])
def test_inference_agrees_with_hmmlearn(topology):
    c = random_chains(19, topology, [200], models=1)
    initial, transition = c.initial[0].softmax(0), c.transition[0].softmax(1)
    start, matrix, frames = initial.numpy(), transition.numpy(), c.emission[0, 0].numpy()
    score, alpha = _hmmc.forward_log(start, matrix, frames)
    beta = _hmmc.backward_log(start, matrix, frames)

    result = forward_backward(initial.log(), transition.log(), c.emission[0])
    np.testing.assert_allclose(result.log_likelihood, [score])
    np.testing.assert_allclose(result.posteriors[0], np.exp(alpha + beta - score), atol=1e-10)
    counts = np.exp(_hmmc.compute_log_xi_sum(alpha, matrix, beta, frames))
    np.testing.assert_allclose(result.transition_counts, counts, atol=1e-9)
    best, (score, path) = (
        viterbi(initial.log(), transition.log(), c.emission[0]),
        _hmmc.viterbi(start, matrix, frames),
    )
    np.testing.assert_allclose(best.log_probability, [score])
    assert best.states[0].tolist() == path.tolist()


@pytest.mark.parametrize("topology", ["dense", "left_right"])
@pytest.mark.parametrize(
    "function",
    [log_likelihood, lambda *a: forward_backward(*a)[0], lambda *a: forward_filter(*a)[0]],
)
def test_the_log_likelihood_is_differentiable_in_every_input(function, topology, device):
    c = random_chains(3, topology, [4, 0, 2], device=device)

    def score(initial, transition, final, emission):
        return function(initial, transition, emission, c.lengths, final)

    shared = c.initial[0], c.transition, c.final[0], c.emission[0]
    assert torch.autograd.gradcheck(score, [tensor.clone().requires_grad_() for tensor in shared])


def test_only_the_log_likelihood_has_a_gradient():
    c = random_chains(3, "dense", [4])
    c.emission.requires_grad_()
    assert [field.requires_grad for field in forward_backward(*arguments(c))] == [
        True,
        False,
        False,
    ]


def test_model_dimensions_broadcast():
    initial, transition = torch.randn(4), torch.randn(3, 1, 4, 4)
    emission, lengths = torch.randn(2, 5, 6, 4), torch.randint(1, 7, (3, 1, 5))
    for function in (forward_backward, forward_filter, viterbi):
        together = function(initial, transition, emission, lengths)
        for i, j in np.ndindex(3, 2):
            alone = function(initial, transition[i, 0], emission[j], lengths[i, 0])
            assert_close([field[i, j] for field in together], list(alone))


@pytest.mark.parametrize("topology", ["dense", "left_right"])
def test_paths_are_drawn_from_the_posterior(topology, device):
    c = random_chains(3, topology, [4], models=1)
    initial, transition, final, emission = (
        c.initial[0],
        c.transition[0],
        c.final[0],
        c.emission[0] / 5,
    )
    paths, weights = every_path(initial, transition, emission[0], final)
    legal, expected = weights > -math.inf, 20_000 * weights.softmax(0)

    def p_value(transition):
        given = initial, transition, emission.expand(20_000, -1, -1).to(device)
        drawn = sample_paths(*given, log_final=final).cpu()
        counts = (drawn * torch.tensor([27, 9, 3, 1])).sum(1).bincount(minlength=len(paths))
        assert counts[~legal].sum() == 0
        return stats.chisquare(counts[legal], expected[legal]).pvalue

    assert p_value(transition) > 1e-3
    assert p_value(0.8 * transition) < 1e-3


def test_the_same_seed_draws_the_same_paths():
    given = arguments(random_chains(5, "dense", [30, 20]))
    first, again, other = (
        sample_paths(*given, generator=torch.Generator().manual_seed(seed)) for seed in (1, 1, 2)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
