"""`torch.func` gives what a loop of ordinary calls and `backward` gives."""

import pytest
import torch
from support.chains import arguments, random_chains
from torch.func import functional_call, grad, jacrev, vmap
from torch.testing import assert_close

from hmm import HMM, GaussianMixture, forward_backward, forward_filter, log_likelihood, viterbi


@pytest.mark.parametrize("function", [forward_backward, forward_filter, viterbi])
def test_inference_can_be_mapped_over_any_argument(function):
    given = [arguments(random_chains(3, "dense", [4, 2])) for _ in range(3)]
    for place in range(5):
        calls = [[*given[0][:place], own[place], *given[0][place + 1 :]] for own in given]
        stacked = [
            *calls[0][:place],
            torch.stack([c[place] for c in calls], -1),
            *calls[0][place + 1 :],
        ]
        found = vmap(function, tuple(-1 if i == place else None for i in range(5)))(*stacked)
        assert_close(
            [*found], [*map(torch.stack, zip(*(function(*c) for c in calls), strict=True))]
        )


@pytest.mark.parametrize("function", [forward_backward, forward_filter, log_likelihood])
def test_a_jacobian_is_autograds(function):
    initial, transition, emission, lengths, final = arguments(random_chains(3, "dense", [4, 2]))

    def score(initial, transition, emission, final):
        result = function(initial, transition, emission, lengths, final)
        return getattr(result, "log_likelihood", result)

    inputs = initial, transition, emission, final
    expected = torch.autograd.functional.jacobian(score, inputs)
    assert_close(jacrev(score, (0, 1, 2, 3))(*inputs), expected)


@pytest.mark.parametrize("covariance", ["diagonal", "full", "tied"])
@pytest.mark.parametrize("gaps", [False, True])
def test_per_sample_gradients(covariance, gaps):
    model = HMM(GaussianMixture(3, 2, 2, covariance=covariance, batch_shape=(2,))).double()
    parameters = dict(model.named_parameters())
    given = [torch.randn(4, 6, 2).double(), torch.tensor([6, 3, 1, 5])]
    given += [torch.rand(4, 6, 2) < 0.3] * gaps

    def loss(parameters, *sample):
        return functional_call(model, parameters, tuple(p[None] for p in sample)).square().sum()

    found = vmap(grad(loss), (None, *[0] * len(given)))(parameters, *given)
    for i, sample in enumerate(zip(*given, strict=True)):
        expected = torch.autograd.grad(loss(parameters, *sample), [*parameters.values()])
        assert_close([each[i] for each in found.values()], expected)
        assert_close([*grad(loss)(parameters, *sample).values()], expected)
