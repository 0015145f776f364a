"""Rollouts against torchsde on the same noise, and against known distributions."""

import math

import pytest
import torch
import torchsde
from scipy import stats
from support.networks import VARIANTS, random_network, seeded
from torch.testing import assert_close


def solve(net, start, times):
    """torchsde's Euler solution, and the noise that it used."""
    sources = net.hidden_dispersion.shape[1] + net.observed
    flat, dt = start.flatten(0, -2), float(times[1])
    motion = torchsde.BrownianInterval(
        0.0, float(times[-1]), (len(flat), sources), flat.dtype, entropy=0
    )
    states = torchsde.sdeint(net, flat, times, motion, method="euler", dt=dt)
    noise = torch.stack([motion(t, t + dt) for t in times[:-1]], 1) / math.sqrt(dt)
    return (t.unflatten(0, start.shape[:-1]) for t in (states.transpose(0, 1), noise))


@pytest.mark.parametrize("variant", ["paper", "learned", "matrix"])
@pytest.mark.parametrize("batch_shape", [(), (2,)])
def test_eq_2_is_torchsdes_euler_method(variant, batch_shape):
    net, times = random_network(batch_shape=batch_shape, **VARIANTS[variant]), torch.arange(9) / 32
    start = torch.randn(*batch_shape, 4, 5).double()
    states, noise = solve(net, start, times.double())
    assert_close(net.simulate(start, noise, times), states)


def test_the_exact_leak_is_the_limit_of_torchsdes_small_steps():
    net, times = random_network(leak=3.0, hidden_leak=1.0), torch.arange(257).double() / 256
    start = torch.randn(4, 5).double()
    states, noise = solve(net, start, times)
    assert_close(net.simulate(start, noise, times), states, rtol=0, atol=0.03)
    net.hidden_leak = 3.0  # the wrong variant
    assert (net.simulate(start, noise, times) - states).abs().max() > 0.1


def test_hidden_paths_are_eq_2_with_the_observed_nodes_held():
    """With no feedback from the observed nodes, holding them changes no law."""
    net = random_network(leak=2.0, **VARIANTS["matrix"])
    net.weight.data[:2, 2:] = 0
    held = net.hidden_paths(torch.randn(1, 20, 3), paths=4000).states[0, :, -1]
    free = net.sample(4000, 20).hidden[:, -1]
    assert stats.ks_2samp(held, free).pvalue.min() > 0.01
    assert stats.ks_2samp(held, net.sample(4000, 10).hidden[:, -1]).pvalue.min() < 1e-6


def test_a_leaky_node_settles_to_its_stationary_law_at_any_step_size():
    net = random_network(1, 0, leak=50.0, dispersion=2.0)
    net.weight.data.zero_()
    last = net.sample(5000, 10).observed[:, -1, 0]
    rest = net.bias.item() / 50
    assert stats.kstest(last, stats.norm(rest, 2 / math.sqrt(100)).cdf).pvalue > 0.01
    assert stats.kstest(last, stats.norm(rest, 2 / math.sqrt(30)).cdf).pvalue < 1e-6  # Euler's


def test_samples_start_where_they_are_told_and_repeat_with_the_seed():
    net, first = random_network(batch_shape=(2,), learn_initial=True), torch.randn(3).double()
    a, b = (net.sample(4, 6, first=first, generator=seeded()) for _ in range(2))
    assert (a.observed.shape, a.hidden.shape) == ((2, 4, 6, 3), (2, 4, 6, 2))
    assert (a.observed[:, :, 0] == first).all()
    assert_close(a, b, rtol=0, atol=0)
