"""Eqs. 4, 8 and 15 against closed forms, quadrature and the equations written out literally."""

import math

import pytest
import torch
from support.networks import (
    VARIANTS,
    by_quadrature,
    driftless_log_density,
    literal_log_densities,
    random_network,
    seeded,
    uneven_times,
)
from torch.testing import assert_close

from diffnet import DiffusionNetwork, equations
from diffnet.kernels import keyed_noise
from diffnet.noise import draw_seed


@pytest.mark.parametrize(("observed", "hidden", "paths"), [(62, 5, 20), (3, 17, 70), (2, 0, 1)])
def test_the_fast_code_is_the_papers_equations(observed, hidden, paths):
    net, times = random_network(observed, hidden, dispersion=0.5), uneven_times(8)
    x, seed = 0.2 * torch.randn(1, 8, observed).double(), draw_seed(seeded(), times.device)
    noise = keyed_noise(seed, torch.tensor([0]), 0, 7, paths * hidden).double()
    noise = noise.view(7, paths, hidden).transpose(0, 1)
    noise[:, -1] = 0  # no observation depends on it
    literal = equations.Network(net.bias, net.weight, 0.5), x[0], times.diff()[:, None], noise
    value = net.log_likelihood(x, times=times, paths=paths, generator=seeded())
    assert_close(value[0], equations.estimate(*literal))
    found = torch.autograd.grad(value, [net.bias, net.weight])
    assert_close(found, equations.gradient(*literal), rtol=1e-6, atol=1e-6)


def test_eq_11_is_the_derivative_of_eq_4():
    net = equations.Network(*random_network().parameters(), sigma=0.5)
    literal = net, torch.randn(6, 5).double(), uneven_times(5)[:, None]
    expected = torch.autograd.grad(equations.log_likelihood(*literal), net[:2])
    assert_close(equations.path_gradient(*literal), expected)


def test_with_no_hidden_nodes_the_likelihood_is_eq_4():
    net, x = random_network(hidden=0, dispersion=0.5), torch.randn(4, 6, 3).double()
    drift = net.bias + torch.sigmoid(x[:, :-1]) @ net.weight.T
    expected = (drift * x.diff(dim=1) - drift**2 / 2 / 30).sum((1, 2)) / 0.25
    assert_close(net.log_likelihood(x), expected)


def test_eq_4_keeps_its_digits_when_the_features_move_far():
    net, x = random_network(62, 0), 1000 * torch.randn(4, 10, 62)
    expected = net.log_likelihood(x.double())
    assert_close(net.float().log_likelihood(x).double(), expected, rtol=1e-4, atol=0)


@pytest.mark.parametrize("hidden", [0, 2])
def test_the_exact_leak_gives_the_ornstein_uhlenbeck_density(hidden):
    net = random_network(1, hidden, leak=40.0)
    net.weight.data.zero_()
    x, rest = torch.tensor([[[3.0], [0.2]]]).double(), net.bias[-1] / 40
    # After 40 time constants the start is forgotten. An Euler step would have reached −117.
    expected = torch.distributions.Normal(rest, math.sqrt(1 / 80)).log_prob(x[0, 1])
    assert_close(net.log_prob(x, times=torch.tensor([0.0, 1.0])), expected)


@pytest.mark.parametrize("method", ["log_prob", "log_likelihood"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_value_and_gradient_are_eqs_8_and_15_on_the_same_paths(variant, method):
    net = random_network(**VARIANTS[variant])
    x = (0.3 * torch.randn(3, 7, 3).double()).requires_grad_()
    lengths, times, upstream = torch.tensor([7, 2, 5]), uneven_times(3, 7), torch.randn(3).double()
    ratio = method == "log_likelihood"
    left_out = ("log_dispersion", "observed_start") if ratio else ()
    inputs = [x, *(p for name, p in net.named_parameters() if not name.startswith(left_out))]

    value = getattr(net, method)(x, lengths, times, generator=seeded())
    paths = net.hidden_paths(x, lengths, times, generator=seeded())
    surrogate = 0
    for i, n in enumerate(lengths):
        log_w, log_h = literal_log_densities(net, paths.states[i, :, :n], x[i, :n], times[i, :n])
        if ratio:
            first = literal_log_densities(net, paths.states[i, :, :1], x[i, :1], times[i, :1])[0]
            log_w = log_w - first - driftless_log_density(net, x[i, :n], times[i, :n])
        assert_close(value[i], log_w.logsumexp(0) - math.log(20))
        assert_close(paths.weights[i], log_w.softmax(0))
        surrogate += upstream[i] * (log_w.softmax(0).detach() * (log_w + log_h)).sum()
    found = torch.autograd.grad(value, inputs, upstream)
    assert_close(found, torch.autograd.grad(surrogate, inputs), rtol=1e-5, atol=1e-5)


def test_many_paths_approach_quadrature_in_value_and_gradient():
    net, times = random_network(2, 1), torch.tensor([0.0, 0.7, 1.5, 2.1]).double()
    net.weight.data[1:, 0] = torch.tensor([4.0, -3.0])
    x = net.sample(1, 4, times=times).observed.requires_grad_()
    inputs = x, net.bias, net.weight
    exact = by_quadrature(net, x[0], times)[1].logsumexp(0)
    value = net.log_prob(x, times=times, paths=400_000)
    gradient = torch.autograd.grad(exact, inputs)
    assert_close(value[0], exact, rtol=0, atol=0.01)
    assert_close(torch.autograd.grad(value, inputs), gradient, rtol=0, atol=0.02)

    # Wrong variants: the mean of log w, and eq. 15 with equal weights.
    hidden = net.hidden_paths(x, times=times, paths=20_000).states[0]
    log_w, log_h = literal_log_densities(net, hidden, x[0], times)
    assert abs(log_w.mean() - exact) > 0.05
    assert (
        torch.autograd.grad((log_w + log_h).mean(), net.bias)[0] - gradient[1]
    ).abs().max() > 0.1


def test_eq_8_has_far_less_variance_than_eq_6():
    net, frames, runs = random_network(3, 4, scale=2.0), 30, 200
    x, dt = net.sample(1, frames).observed, torch.full((frames - 1, 1), 1 / 30).double()
    eq_8 = net.log_prob(x.expand(runs, -1, -1))

    def eq_6(net):
        noise = torch.randn(runs, 20, frames - 1, 4).double()
        noise[:, :, -1] = 0  # no observation depends on it
        return equations.naive_estimate(equations.Network(net.bias, net.weight), x[0], dt, noise)

    assert eq_6(net).var() > 50 * eq_8.var()
    # The control: with no hidden drift the two estimators are one, and the gap must close.
    net.bias.data[:4], net.weight.data[:4] = 0, 0
    assert 0.5 < eq_6(net).var() / net.log_prob(x.expand(runs, -1, -1)).var() < 2


def test_the_ratio_refuses_a_gradient_for_the_dispersion():
    net, x = DiffusionNetwork(3, 2, learn_dispersion=True), torch.randn(2, 5, 3)
    with pytest.raises(RuntimeError, match="from log_prob"):
        net.log_likelihood(x).sum().backward()


def test_a_hidden_dispersion_of_low_rank_holds_the_hidden_drift():
    net = random_network(hidden_dispersion=torch.ones(2, 1))
    x = torch.randn(2, 5, 3).double()
    (net.log_prob(x).sum() + net.log_prior(1.0)).backward()
    assert not net.weight.grad[:2].any()
    assert not net.bias.grad[:2].any()
    assert net.weight.grad[2:].all()
    with pytest.raises(ValueError, match="low rank"):
        net.log_prob(x.requires_grad_())


def test_effective_paths_run_from_all_to_one():
    net, x = random_network(scale=300.0), torch.randn(4, 30, 3).double()
    net.bias.data[:2], net.weight.data[:2] = 0, 0
    assert net.effective_paths(x).max() < 1.1
    net.weight.data[2:, :2] = 0
    assert_close(net.effective_paths(x), torch.full((4,), 20.0).double())
