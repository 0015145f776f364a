"""The particle filter against a Kalman filter and smoother, quadrature, and eq. 8."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.kalman import kalman
from support.networks import (
    VARIANTS,
    by_quadrature,
    literal_log_densities,
    random_network,
    seeded,
    uneven_times,
)
from torch import nn
from torch.testing import assert_close

from benchmarks.particle_filter import long_network
from diffnet import Diffusion, ParticleFilter


@pytest.fixture(params=[0.0, 1.5], ids=["no leak", "leak"])
def linear(request):
    """A model, and one sequence with a missing frame and missing single features."""
    options = {"leak": request.param, "learn_dispersion": True, "couple_initial": True}
    model = Diffusion(nn.Linear(4, 4), observed=2, hidden=2, dt=0.2, **options).double()
    model.drift.weight.data = torch.tensor(
        [
            [-1.0, 1.0, 0.5, 0.0],
            [-1.0, -1.0, 0.0, 0.5],
            [3.0, 0.0, -1.0, 0.5],
            [0.0, 3.0, 0.0, -1.0],
        ]
    ).double()
    model.hidden_start.coupling.data.fill_(0.4)
    model.hidden_start.log_scale.data.fill_(-0.7)
    model.log_dispersion.data.fill_(-0.2)
    times, missing = 4 * uneven_times(10), torch.zeros(10, 2, dtype=torch.bool)
    missing[4] = missing[0, 1] = missing[5, 0] = missing[8, 1] = True
    return (
        model,
        model.sample(1, 10, times=times).observed.masked_fill(missing, torch.nan),
        times,
        missing,
    )


def near(found, expected, tolerance):
    assert_close(found, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("guided", [False, True])
@pytest.mark.parametrize("pathwise", [False, True])
def test_likelihood_and_gradient_are_kalmans(linear, guided, pathwise):
    model, x, times, missing = linear
    inputs = x.requires_grad_(), *model.parameters()
    exact = kalman(model, x[0], times, missing).log_prob
    value = ParticleFilter(model, 30_000, guided=guided, pathwise=pathwise)(x, None, times, missing)
    near(value[0], exact, 0.08)
    assert_close(
        torch.autograd.grad(value, inputs), torch.autograd.grad(exact, inputs), rtol=0.1, atol=0.3
    )


@pytest.mark.parametrize("pathwise", [False, True])
def test_second_and_forward_mode_derivatives_are_kalmans(linear, pathwise):
    model, x, times, missing = linear
    x, direction = x.nan_to_num(), torch.ones_like(x).cumsum(1).sin()

    def derivatives(f):
        step = torch.zeros((), dtype=x.dtype, requires_grad=True)
        (slope,) = torch.autograd.grad(f(x + step * direction), step, create_graph=True)
        return torch.func.jvp(f, (x,), (direction,))[1], *torch.autograd.grad(slope, step)

    pf = ParticleFilter(model, 10_000, pathwise=pathwise)
    found = derivatives(lambda x: pf(x, None, times, missing)[0])
    exact = derivatives(lambda x: kalman(model, x[0], times, missing).log_prob)
    assert_close(found, exact, rtol=0.05, atol=0.2)


@pytest.mark.parametrize("method", ["log_prob", "filter", "smooth", "most_likely_path"])
def test_the_kernels_give_no_forward_mode_derivative(method):
    f, x = getattr(ParticleFilter(random_network()), method), torch.randn(2, 5, 3).double()
    with pytest.raises((ValueError, RuntimeError), match=r"forward-mode|jvp"):
        torch.func.jvp(f, (x,), (x,))


def test_filtered_and_smoothed_states_are_kalmans(linear):
    model, x, times, missing = linear
    exact = kalman(model, x[0], times, missing)
    filtered = ParticleFilter(model, 20_000).filter(x, None, times, missing)
    smoothed = ParticleFilter(model, 400).smooth(x.expand(20, -1, -1), None, times, missing)
    smoothed = [part.mean(0) for part in smoothed]
    near([part[0] for part in filtered], exact.filtered, 0.06)
    near(smoothed, exact.smoothed, 0.06)
    assert (smoothed[0] - exact.filtered[0]).abs().max() > 0.2  # the two do differ


def test_the_most_likely_path_is_kalmans_smoothed_mean(linear):
    model, x, times, missing = linear
    with torch.inference_mode():
        path = ParticleFilter(model).most_likely_path(x, None, times, missing)
    near(path[0], kalman(model, x[0], times, missing).smoothed[0], 2e-3)


def test_a_forecast_is_kalmans(linear):
    model, x, times, missing = linear
    unseen = torch.cat([missing[:7], torch.ones(3, 2, dtype=torch.bool)])
    clock = torch.cat([times[:7], times[6] + 0.3 * torch.arange(1, 4)])
    found = ParticleFilter(model, 20_000).forecast(
        x, torch.tensor([7]), times, missing, ahead=3, interval=0.3
    )
    near(
        [part[0] for part in found],
        [part[7:] for part in kalman(model, x[0], clock, unseen).filtered],
        0.08,
    )


def test_several_steps_between_frames_are_kalmans_on_the_finer_grid(linear):
    model = linear[0]
    times, fine = torch.tensor([0.0, 0.8, 1.0, 1.6]).double(), torch.arange(9).double() / 5
    places = torch.tensor([0, 4, 5, 8])
    x = model.sample(1, 9).observed[:, places]
    spread = torch.full((9, 2), torch.nan).double().index_copy(0, places, x[0])
    exact = kalman(model, spread, fine, spread.isnan())
    pf = ParticleFilter(model, 30_000, max_step=0.2)
    near(pf(x, times=times)[0], exact.log_prob, 0.1)
    near(pf.filter(x, times=times).mean[0], exact.filtered[0][places], 0.05)
    assert abs(ParticleFilter(model, 30_000)(x, times=times)[0] - exact.log_prob) > 0.2


def test_bridges_cut_the_error_across_gaps(linear):
    model, x, times, missing = linear
    x, missing[1:7] = x.nan_to_num().expand(300, -1, -1), True
    model.drift.weight.data /= 10
    guided, blind = (
        ParticleFilter(model, guided=g)(x, None, times, missing).var() for g in (True, False)
    )
    assert guided < blind / 3


def test_a_stream_is_the_filter_one_frame_at_a_time(linear):
    model, x, times, missing = linear
    pf = ParticleFilter(model, guided=False, max_step=0.15)
    stream, arguments = pf.stream(seeded()), (x, None, times, missing)
    beliefs = [stream.update(x[:, t], 1.7e3 + times[t], missing[t]) for t in range(10)]
    with pytest.raises(ValueError, match="must increase"):
        stream.update(x[:, 9], 0.0)
    assert_close(
        [torch.stack(p, 1) for p in zip(*beliefs, strict=True)],
        pf.filter(*arguments, generator=seeded()),
    )
    assert_close(stream.forecast(3), pf.forecast(*arguments, ahead=3, generator=seeded()))
    assert_close(stream.log_prob, pf(*arguments, generator=seeded()))


@pytest.fixture
def tiny():
    net, times = random_network(2, 1), torch.tensor([0.0, 0.7, 1.5, 2.1]).double()
    net.weight.data[1:, 0] = torch.tensor([4.0, -3.0])
    return net, net.sample(1, 4, times=times).observed, times


@pytest.mark.parametrize("options", [{"guided": False}, {}, {"pathwise": True}])
def test_likelihood_and_gradient_are_those_of_quadrature(tiny, options):
    net, x, times = tiny
    inputs = x.requires_grad_(), net.bias, net.weight
    exact = by_quadrature(net, x[0], times)[1].logsumexp(0)
    value = ParticleFilter(net, 200_000, threshold=1, **options)(x, times=times)
    near(value[0], exact, 0.01)
    near(torch.autograd.grad(value, inputs), torch.autograd.grad(exact, inputs), 0.03)


def test_the_guided_estimate_is_unbiased_with_four_paths(tiny):
    net, x, times = tiny
    exact = by_quadrature(net, x[0], times)[1].logsumexp(0)
    errors = (
        ParticleFilter(net, 4, threshold=1)(x.expand(40_000, -1, -1), times=times).detach() - exact
    )
    assert abs(errors.exp().mean() - 1) < 4 * errors.exp().std() / 200
    assert abs(errors.mean()) > 4 * errors.std() / 200  # its logarithm is not


def test_smoothing_and_decoding_agree_with_quadrature(tiny):
    net, x, times = tiny
    hidden, log_shares = by_quadrature(net, x[0], times)
    smoothed = ParticleFilter(net, 300).smooth(x.expand(50, -1, -1), times=times).mean.mean(0)
    near(smoothed[:3, 0], log_shares.softmax(0).detach() @ hidden[:, :3, 0], 0.03)
    path = ParticleFilter(net).most_likely_path(x, times=times)[:, :, :1]
    densities = [sum(literal_log_densities(net, h, x[0], times)).max() for h in (path, hidden)]
    assert densities[1] <= densities[0] < densities[1] + 0.1


@pytest.mark.parametrize("threshold", [0, 0.9])
@pytest.mark.parametrize("variant", VARIANTS)
def test_the_kernels_are_the_plain_filter_and_without_resampling_eq_8(variant, threshold, device):
    net = random_network(batch_shape=(2,), scale=4.0, **VARIANTS[variant]).to(device)
    x, lengths = 0.3 * torch.randn(3, 9, 3).double().to(device), torch.tensor([9, 1, 6])
    pf, times = ParticleFilter(net, threshold=threshold, guided=False), uneven_times(3, 9)
    nothing = torch.zeros(3, dtype=torch.bool, device=device)  # takes the plain path
    for method in (pf.log_prob, pf.filter, pf.smooth):
        fused = method(x, lengths, times, generator=seeded())
        assert_close(method(x, lengths, times, nothing, generator=seeded()), fused)
    if not threshold:
        values = [f(x, lengths, times, generator=seeded()) for f in (pf, net)]
        assert_close(*values)
        assert_close(*(torch.autograd.grad(v.sum(), list(net.parameters())) for v in values))


@given(st.lists(st.integers(0, 8), min_size=1, max_size=3), st.sampled_from([None, 0.03]))
def test_the_first_of_a_ragged_batch_is_as_it_is_alone(lengths, max_step):
    pf = ParticleFilter(random_network(learn_initial=True), max_step=max_step)
    x, times, n = (
        torch.randn(len(lengths), 8, 3).double() / 3,
        uneven_times(len(lengths), 8),
        lengths[0],
    )
    x[0, n:] = torch.nan
    batch, alone = (x, torch.tensor(lengths), times), (x[:1, :n], None, times[:1, :n])
    assert_close(pf(*batch, generator=seeded())[:1], pf(*alone, generator=seeded()))
    assert pf.forecast(*batch, ahead=2).mean.shape == (len(lengths), 2, 5)
    for method in (pf.filter, pf.smooth):
        found = method(*batch, generator=seeded()).mean
        assert_close(found[:1, :n], method(*alone, generator=seeded()).mean[:, :n])
        assert not found[0, n:].any()


def test_a_clock_is_smoothed_along_lines_of_descent():
    net = random_network(hidden_dispersion=torch.full((2, 1), 3.0), leak=2.0)
    net.weight.data[2:, :2] = 10
    sample, pf = net.sample(50, 25), ParticleFilter(net, 200)
    errors = [
        (f(sample.observed).mean[..., :2] - sample.hidden).square().mean()
        for f in (pf.smooth, pf.filter)
    ]
    assert errors[0] < 0.8 * errors[1]
    with pytest.raises(ValueError, match="low rank"):
        pf.most_likely_path(sample.observed)


@torch.no_grad()
def test_long_sequences_need_resampling_and_gain_from_the_guide():
    net = long_network(seed=4)
    x = net.sample(1, 1000).observed
    exact = ParticleFilter(net, 2000)(x)
    eq_8, plain, guided = (
        math.sqrt((f(x.expand(30, -1, -1)) - exact).square().mean())
        for f in (net, ParticleFilter(net, guided=False), ParticleFilter(net))
    )
    assert guided < eq_8 / 25 < plain


def test_gaps_must_be_marked_and_a_first_frame_needs_a_learned_start():
    pf, x = ParticleFilter(random_network()), torch.zeros(2, 4, 3)
    x[1, 0, 2] = torch.nan
    with pytest.raises(ValueError, match="sequence 1, at frame 0"):
        pf(x)
    with pytest.raises(ValueError, match="learn_initial"):
        pf(x, missing=x.isnan())
