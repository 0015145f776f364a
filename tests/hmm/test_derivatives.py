"""A derivative is right, or it is an error."""

import pytest
import torch
from support.chains import arguments, random_chains
from torch.autograd import forward_ad
from torch.autograd.functional import hessian, jvp
from torch.testing import assert_close

from hmm import HMM, GaussianMixture, forward_backward, forward_filter, log_likelihood

SCORES = [
    log_likelihood,
    lambda *given: forward_backward(*given).log_likelihood,
    lambda *given: forward_filter(*given).log_likelihood,
]


def by_dual_numbers(score, x):
    with forward_ad.dual_level():
        return score(forward_ad.make_dual(x, torch.ones_like(x)))


def penalty(score, x):
    (slope,) = torch.autograd.grad(score(x.requires_grad_()), x, create_graph=True)
    (slope.square().sum() + x.sum()).backward()


OTHER_DERIVATIVES = [
    hessian,
    penalty,
    by_dual_numbers,
    lambda score, x: jvp(score, x, torch.ones_like(x)),
    lambda score, x: torch.func.jvp(score, (x,), (torch.ones_like(x),)),
    lambda score, x: torch.func.jacfwd(score)(x),
]


@pytest.mark.parametrize("derivative", OTHER_DERIVATIVES)
def test_second_and_forward_derivatives_are_errors(derivative, device):
    given = arguments(random_chains(2, "dense", [3], device=device))
    for function in SCORES:
        for place in (0, 1, 2, 4):

            def score(x, function=function, place=place):
                return function(*given[:place], x, *given[place + 1 :]).sum()

            with pytest.raises(NotImplementedError, match=r"no (second|forward-mode) derivative"):
                derivative(score, given[place].clone())
    model = HMM(GaussianMixture(2, 1)).to(device)
    with pytest.raises(NotImplementedError, match="derivative"):
        derivative(lambda x: model(x).sum(), torch.randn(1, 3, 1, device=device))


def test_a_likelihood_that_is_constant_in_another_derivative_is_no_error():
    c = random_chains(2, "dense", [3])
    score, one = log_likelihood(*arguments(c)).sum(), torch.tensor(1.0)
    found = torch.func.jvp(lambda a: a * log_likelihood(*arguments(c)).sum(), (one,), (one,))
    assert_close(found[1], score)
    c.emission.requires_grad_()
    result = forward_backward(*arguments(c))
    (slope,) = torch.autograd.grad(result.log_likelihood.sum(), c.emission, create_graph=True)
    assert_close(slope, result.posteriors)
