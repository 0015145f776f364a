"""The modules behind the estimators, each against a literal form."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import MultivariateNormal
from torch.nn.functional import avg_pool1d, conv1d, pad
from torch.testing import assert_close

from diffnet.series.filters import WINDOWS, RandomFilters
from diffnet.series.grid import Grid, Series
from diffnet.series.kalman import kalman_filter, smooth
from diffnet.series.memory import MemoryNetwork


@pytest.mark.parametrize("frames", [16, 77])
def test_the_filters_kernel_is_a_convolution_a_threshold_and_a_mean(frames):
    filters, x = RandomFilters(features=3, count=12 * 16), torch.randn(frames, 3)
    filters.fit(list(torch.randn(4, 60, 3)))
    peaks = (torch.arange(frames) + 0.5) / frames * (WINDOWS - 1) - torch.arange(WINDOWS)[:, None]
    windows, expected = (1 - peaks.abs()).clamp(min=0), []
    for group, (fixed, relative) in enumerate(filters.dilations):
        dilation, signal = (
            max(1, int(fixed + relative * frames + 1e-3)),
            x @ filters.mixtures[group],
        )
        width = dilation if group % 2 else 1
        signal = avg_pool1d(signal[None], width, 1, width // 2, count_include_pad=False)[:, :frames]
        if group % 3 == 2:
            signal = pad(width * signal.diff(), (1, 0))
        weight, bias = filters.weights[group].T[:, None], -filters.thresholds[group]
        above = conv1d(signal, weight, bias, padding="same", dilation=dilation) > 0
        expected.append(255 * windows @ above.T.float() / windows.sum(1, keepdim=True))
    assert_close(filters([x[:5], x])[1].float(), torch.cat(expected, 1), atol=0.51, rtol=0)


@given(st.sets(st.integers(1, 39), min_size=24), st.floats(1e-3, 1e3))
def test_the_grid_puts_dropped_frames_back_as_gaps(kept, step):
    frames = np.array([0, *sorted(kept), 40])
    series = Series(3.0 * frames[:, None], step * frames)
    grid = Grid(1).fit([series])
    x, known, _ = grid(series)
    assert known[:, 0].nonzero()[:, 0].tolist() == frames.tolist()
    assert_close(x[:, 0] * grid.scale + grid.centre, 3 * torch.arange(41.0).double())


def fitted_network():
    x = torch.randn(9, 12, 2).double().cumsum(1) / 2
    net = MemoryNetwork(observed=2, order=3, clock=True)
    net.fit(list(x))
    net.weight += 0.05 * torch.randn_like(net.weight)
    return net


def test_the_fit_and_the_filter_follow_the_networks_own_steps():
    net = fitted_network()
    sample = net.sample(1, 6)
    states = torch.cat([sample.hidden, sample.observed], -1)[0]
    assert_close(net._states(sample.observed[0], net.hidden_leak), states)

    def step(state):
        return net.simulate(state[None], torch.zeros(1, 1, 3).double())[0, 1]

    mean, lower = net.step(states[2:3], torch.zeros(1, 11, 11).double())
    assert_close(mean[0], step(states[2]))
    expected = torch.autograd.functional.jacobian(step, states[2])
    assert_close(torch.cat([net.hidden_jacobian(), lower[0]]), expected)


def test_with_a_linear_drift_the_smoother_conditions_the_joint_gaussian():
    net, frames = fitted_network(), 7
    net.weight[:, 11:] = 0
    shaping = torch.linalg.cholesky(net.covariance).T / net.covariance.diagonal().sqrt()

    def observed(noise):
        start = torch.cat([net.hidden_start.mean, noise[0]])
        return net.simulate(start[None], pad(noise[None, 1:] @ shaping, (1, 0)))[0, :, 9:].flatten()

    zero = torch.zeros(frames, 2).double()
    mean, mixing = observed(zero), torch.autograd.functional.jacobian(observed, zero).flatten(1)
    covariance, x = mixing @ mixing.T, observed(torch.randn_like(zero))
    seen = torch.tensor([0, 1, 1, 1, 0, 0, 0, 0, 1, 0, 1, 1, 1, 0]).bool()
    gain = covariance[:, seen] @ covariance[seen][:, seen].inverse()
    posterior = covariance - gain @ covariance[seen]

    batch = [part.view(1, frames, 2).expand(4000, -1, -1) for part in (x * seen, seen)]
    result = smooth(net, *batch, torch.randn(4000, frames, 2).double())
    assert_close(result.mean[0].flatten(), mean + gain @ (x - mean)[seen])
    assert_close(result.deviation[0].flatten() ** 2, posterior.diagonal())
    assert_close(result.draw.flatten(1).T.cov(), posterior, atol=0.08 * posterior.max(), rtol=0)
    log_prob = sum(u.log_prob[0] for u in kalman_filter(net, batch[0][:1], batch[1][:1]))
    assert_close(
        log_prob, MultivariateNormal(mean[seen], covariance[seen][:, seen]).log_prob(x[seen])
    )
