"""A bank of frozen clocks, scored by one matrix product, against the general kernel."""

import copy

import pytest
import torch
from support.networks import random_network, seeded, uneven_times
from torch.testing import assert_close

from diffnet import FixedStart, clock_bank
from diffnet.likelihood import checked_estimate, operands_of, shared_paths
from diffnet.noise import Draw

OPTIONS = {
    "plain": {},
    "learned": {"leak": 9.0, "learn_dispersion": True, "learn_initial": True},
    "one dispersion": {"leak": 1.0, "share_dispersion": True},
    "two sources": {"hidden_dispersion": torch.tensor([[1.0, 0], [2, 1], [0, 3], [1, 1]])},
    "one start": {"hidden_start": FixedStart(torch.arange(4.0))},
}


def clocks(batch_shape=(9,), **options):
    start = FixedStart(torch.linspace(1, -3, 4), torch.ones(4, 1))
    fixed = {"hidden_start": start, "hidden_dispersion": torch.ones(4, 1), "hidden_leak": 0.0}
    net = random_network(3, 4, batch_shape, lateral=False, **fixed | options)
    net.weight.data[..., :4, :], net.bias.data[..., :4] = 0, torch.arange(4.0, 20, 4)
    return net


def general(net, x, lengths=None, times=None, paths=20, keys=None):
    operands = operands_of(net, x, lengths, times, Draw(paths, seeded(), keys))
    return checked_estimate(net, *operands)[0]


@pytest.fixture
def products(monkeypatch):
    """The calls that took the matrix product."""
    calls, run = [], shared_paths.log_density
    monkeypatch.setattr(shared_paths, "log_density", lambda *a: calls.append(a) or run(*a))
    return calls


@pytest.mark.parametrize("given", ["nothing", "one clock", "everything"])
@pytest.mark.parametrize("options", OPTIONS)
def test_the_product_is_the_general_kernel(options, given, products, device, monkeypatch):
    monkeypatch.setattr(shared_paths, "chunk_elements", lambda _: 2000)
    net, x = clocks((3, 3), **OPTIONS[options]), 0.3 * torch.randn(7, 6, 3).double()
    arguments = {"paths": 17}
    if given == "one clock":
        arguments |= {"times": uneven_times(6), "keys": torch.tensor([5])}
    if given == "everything":
        lengths, keys = torch.tensor([6, 0, 1, 2, 6, 4, 5]), torch.randint(2**60, (7,))
        arguments |= {"lengths": lengths, "times": 1.7e9 + uneven_times(7, 6), "keys": keys}
        x[1], x[3, 2:], arguments["times"][3, 2:] = torch.nan, torch.inf, torch.nan
    upstream, moved = torch.randn(3, 3, 7).double(), copy.deepcopy(net).to(device)
    expected = general(net, x.requires_grad_(), **arguments)
    found = moved(x.to(device), **arguments, generator=seeded()).cpu()
    assert len(products) == 1
    tolerance = {} if device.type == "cpu" else {"rtol": 1e-4, "atol": 1e-4}  # float32 noise
    assert_close(found, expected, **tolerance)
    assert_close(
        torch.autograd.grad(found, [x, *moved.parameters()], upstream),
        torch.autograd.grad(expected, [x, *net.parameters()], upstream),
        check_device=False,
        **tolerance,
    )


def test_a_large_offset_and_autocast_cost_no_more_digits_than_in_the_general_kernel(products):
    net, x = clocks(leak=30.0), 0.1 * torch.randn(5, 40, 3) + 1000
    net.bias.data[:, 4:] += 30_000
    single = copy.deepcopy(net).float()
    exact = general(copy.deepcopy(single).double(), x)
    with torch.autocast("cpu"):
        found = single(x, generator=seeded())
    assert len(products) == 1
    assert (found - exact).abs().max() < 2 * (general(single, x) - exact).abs().max()


@pytest.mark.parametrize("change", ["bias", "recurrent", "sensing", "keys", "x"])
def test_networks_whose_paths_differ_take_the_general_kernel(change, products):
    net, x, keys = clocks(), torch.randn(2, 6, 3).double(), None
    if change == "keys":
        keys = torch.arange(18).view(9, 2)
    elif change == "x":
        x = torch.randn(9, 2, 6, 3).double()
    elif change == "bias":
        net.bias.data[5, 0] += 1
    else:
        net.weight.data[5, 0, 1 if change == "recurrent" else 5] = 1
    assert_close(net(x, generator=seeded(), keys=keys), general(net, x, keys=keys))
    assert not products


def test_bad_input_is_refused_by_name():
    net, x = clocks(), torch.randn(3, 6, 3).double()
    with pytest.raises(ValueError, match="sequence 1 has length 7"):
        net(x, torch.tensor([6, 7, 2]))
    with pytest.raises(ValueError, match="times must increase"):
        net(x, times=torch.tensor([0, 1, 2, 2, 3, 4]))
    with pytest.raises(RuntimeError, match="no gradient for times"):
        net(x, times=uneven_times(6).requires_grad_()).sum().backward()
    x[2, 4, 1] = torch.inf
    with pytest.raises(ValueError, match="sequence 2, at frame 4"):
        net(x)


@pytest.mark.parametrize("hidden", [1, 6])
def test_a_frozen_bank_keeps_its_clock_when_it_is_fitted(hidden, products):
    labels = torch.arange(40) % 8
    x = torch.randn(8, 1, 3)[labels] * torch.linspace(0, 3, 10)[:, None] + 0.1 * torch.randn(
        40, 10, 3
    )
    bank = clock_bank(8, 3, hidden, duration=9, frozen=True, learn_dispersion=True)
    assert bank.fit(x, labels, rounds=3).classify(x).equal(labels)
    optimiser = torch.optim.AdamW(bank.parameters())
    torch.nn.functional.cross_entropy(bank(x), labels).backward()
    optimiser.step()
    bank(x)
    assert len(products) == 3


@pytest.mark.parametrize("noise", [0.3, 0.01, 0.001])
def test_classes_far_apart_cost_no_digits(noise, products):
    labels, levels = torch.arange(27) % 9, torch.randn(9, 1, 4)
    x = levels[labels] + noise * torch.randn(27, 100, 4)
    net = clock_bank(9, 4, duration=99, frozen=True, readout=noise, dispersion=noise).networks
    net.bias.data[:, 14:] = 2 * levels[:, 0]
    exact = general(copy.deepcopy(net).double(), x)[labels, torch.arange(27)]
    found = net(x, generator=seeded())[labels, torch.arange(27)]
    assert len(products) == 1
    assert_close(found.double(), exact, rtol=0, atol=0.05)


def test_a_network_with_a_nan_spoils_no_other():
    net = clocks()
    net.bias.data[3, -1] = torch.nan
    assert net(torch.randn(2, 6, 3)).isnan().any(1).nonzero().tolist() == [[3]]
