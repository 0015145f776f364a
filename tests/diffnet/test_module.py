"""What any user of a torch module expects: batching, precision, devices, saving and refusals."""

import copy

import jaxtyping
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.networks import VARIANTS, random_network, seeded, uneven_times
from torch.testing import assert_close

from diffnet import DiffusionNetwork

variants = pytest.mark.parametrize("variant", VARIANTS)


def value_and_gradients(net, x, *arguments, method="log_prob", **options):
    x = x.clone().requires_grad_()
    value = getattr(net, method)(x, *arguments, generator=seeded(), **options)
    return value, torch.autograd.grad(value.sum(), [x, *net.parameters()], materialize_grads=True)


@given(st.lists(st.integers(0, 30), min_size=1, max_size=4), st.sampled_from(list(VARIANTS)))
def test_a_sequence_padded_with_nan_scores_as_it_does_alone(lengths, variant):
    net, lengths = random_network(**VARIANTS[variant]), torch.tensor(lengths)
    x, times = 0.2 * torch.randn(len(lengths), 30, 3).double(), uneven_times(len(lengths), 30)
    for i, n in enumerate(lengths):
        x[i, n:], times[i, n:] = torch.nan, torch.nan
    value, gradients = value_and_gradients(net, x, lengths, times)
    assert all(gradient.isfinite().all() for gradient in gradients)
    for i, n in enumerate(lengths):
        alone = value_and_gradients(net, x[i, None, :n], None, times[i, :n], keys=torch.tensor([i]))
        assert_close(alone[0], value[i, None])
        assert_close(alone[1][0][0], gradients[0][i, :n])


@variants
@pytest.mark.parametrize("leading", [(), (3,), (2, 1), (2, 3), (2, 2, 3)])
def test_a_batch_of_networks_is_each_network_alone(variant, leading):
    nets, one = (random_network(batch_shape=s, **VARIANTS[variant]) for s in [(2, 3), ()])
    x, times = 0.2 * torch.randn(*leading, 4, 6, 3).double(), uneven_times(*leading, 4, 6)
    lengths = torch.randint(2, 7, (*leading, 4))
    keys = torch.arange(4)
    value = nets.log_prob(x, lengths, times, generator=seeded(), keys=keys)
    index = (1, 1, 2)[-(value.ndim - 1) :]
    value[index].sum().backward()

    own = {k: v.shape != one.state_dict()[k].shape for k, v in nets.state_dict().items()}
    one.load_state_dict({k: v[1, 2] if own[k] else v for k, v in nets.state_dict().items()})
    data = (
        t.expand(*value.shape[:-1], *t.shape[len(leading) :])[index] for t in (x, lengths, times)
    )
    expected = one.log_prob(*data, generator=seeded(), keys=keys)
    expected.sum().backward()
    assert_close(value[index], expected)
    for (name, many), single in zip(nets.named_parameters(), one.parameters(), strict=True):
        assert_close(many.grad[1, 2] if own[name] else many.grad, single.grad)


@variants
def test_float32_on_any_device_is_float64_on_the_cpu(variant, device):
    net, x = random_network(batch_shape=(2,), **VARIANTS[variant]), 0.2 * torch.randn(5, 9, 3)
    lengths, times = torch.tensor([9, 1, 4, 9, 7]), uneven_times(5, 9)
    expected = value_and_gradients(net, x.double(), lengths, times)
    found = value_and_gradients(net.to(device, torch.float32), x.to(device), lengths, times)
    assert found[0].dtype == torch.float32
    assert_close(found, expected, check_dtype=False, check_device=False, rtol=1e-3, atol=1e-3)


@variants
def test_a_saved_state_gives_the_same_scores(variant):
    net, fresh = (random_network(**copy.deepcopy(VARIANTS[variant])) for _ in range(2))
    fresh.load_state_dict(net.state_dict())
    x = torch.randn(2, 5, 3)
    assert torch.equal(fresh(x, generator=seeded()), net(x, generator=seeded()))


def test_the_seed_decides_the_result_and_the_thread_count_does_not():
    net, x = DiffusionNetwork(8, 6, (3,)), 0.2 * torch.randn(64, 40, 8)
    first, threads = value_and_gradients(net, x), torch.get_num_threads()
    assert_close(value_and_gradients(net, x), first, rtol=0, atol=0)
    assert not torch.equal(net(x, generator=seeded(1)), first[0])
    torch.set_num_threads(threads + 2)
    try:
        assert_close(value_and_gradients(net, x), first, rtol=1e-4, atol=1e-3)
    finally:
        torch.set_num_threads(threads)


def test_autocast_leaves_the_likelihood_in_float32(device):
    net, x = DiffusionNetwork(3, 2).to(device), torch.randn(2, 5, 3, device=device).bfloat16()
    with torch.autocast(device.type, torch.bfloat16):
        value = net(x, generator=seeded())
        value.sum().backward()
    assert_close(value, net(x.float(), generator=seeded()), rtol=0, atol=0)


@variants
@pytest.mark.parametrize("shape", [(0, 5, 3), (2, 1, 3), (2, 0, 3)])
def test_no_steps_give_a_likelihood_ratio_of_one(variant, shape):
    net, x = random_network(batch_shape=(4,), **VARIANTS[variant]), torch.randn(shape)
    assert_close(net.log_likelihood(x), torch.zeros(4, len(x)).double())
    value, gradients = value_and_gradients(net, x)
    assert all(tensor.isfinite().all() for tensor in (value, *gradients))


def test_times_near_the_unix_clock_are_times_from_zero():
    net, x = DiffusionNetwork(3, 2), torch.randn(2, 6, 3)
    times = torch.tensor([0, 1, 3, 4, 8, 9]).double() / 32
    late, early = (net(x, times=t, generator=seeded()) for t in (times + 1.7e9, times))
    assert torch.equal(late, early)


def test_a_far_outlier_scores_finitely():
    net, x = DiffusionNetwork(3, 2, leak=2.0), 0.1 * torch.randn(1, 31, 3)
    x[0, 30] = 1000
    value, gradients = value_and_gradients(net, x)
    assert all(tensor.isfinite().all() for tensor in (value, *gradients))


def test_100_000_frames_in_float32_agree_with_float64():
    net, x = random_network(leak=2.0), 0.15 * torch.randn(1, 100_000, 3)
    expected = net.log_prob(x, generator=seeded())
    found = net.float().log_prob(x, generator=seeded())
    assert_close(found.double(), expected, rtol=1e-5, atol=0)


def with_nan():
    x = torch.zeros(3, 4, 3)
    x[1, 2, 0] = torch.nan
    return x


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": with_nan()}, "nan in sequence 1, at frame 2"),
        ({"x": torch.zeros(3, 4, 5)}, r"\(..., batch, frames, 3\)"),
        ({"x": torch.zeros(5, 3, 4, 3)}, "do not broadcast"),
        ({"times": torch.tensor([0.0, 1, 1, 2])}, "must increase.*frame 2"),
        ({"times": torch.tensor([0.0, 2, 1, 3])}, "must increase.*frame 2"),
        ({"times": torch.tensor([0.0, 1])}, "4 frames"),
        ({"lengths": torch.tensor([1, 5, 2])}, "sequence 1 has length 5"),
        ({"paths": 0}, "at least 1"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        DiffusionNetwork(3, 2, (2,)).log_prob(**{"x": torch.zeros(3, 4, 3)} | arguments)


def test_lists_will_do_for_lengths_and_times():
    net, x = DiffusionNetwork(3, 2), torch.randn(2, 3, 3)
    expected = net(x, torch.tensor([3, 2]), torch.tensor([0, 0.25, 1]), generator=seeded())
    jaxtyping.config.update("jaxtyping_disable", True)  # users run without the shape checks
    try:
        found = net(x, [3, 2], [1.7e9, 1.7e9 + 0.25, 1.7e9 + 1], generator=seeded())
    finally:
        jaxtyping.config.update("jaxtyping_disable", False)
    assert torch.equal(found, expected)


def test_a_loaded_dispersion_of_low_rank_holds_the_hidden_drift():
    net = DiffusionNetwork(3, 2)
    net.load_state_dict(DiffusionNetwork(3, 2, hidden_dispersion=torch.ones(2, 2)).state_dict())
    assert (net.learns_hidden_drift, net.noise_type) == (False, "additive")
