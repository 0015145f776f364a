"""A `state_dict` carries the settings that its weights were fitted with."""

import copy

import pytest
import safetensors.torch
import torch
from torch import nn

from diffnet import Diffusion, DiffusionNetwork, NetworkBank, ParticleFilter
from diffnet.series.memory import MemoryNetwork

OTHER = {"dt": 0.1, "leak": 0.7, "hidden_leak": 0.3, "lateral": False}


def settings_of(net):
    return {name: getattr(net, name) for name in OTHER}


def samples(net):
    return net.sample(2, 5, generator=torch.Generator().manual_seed(0)).observed


def scores(net, x):
    return net(x, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("name", OTHER)
@pytest.mark.parametrize("backwards", [False, True])
def test_a_loaded_network_is_the_saved_one(name, backwards, device):
    pair = [NetworkBank(2, 3, 2, **options).to(device) for options in ({name: OTHER[name]}, {})]
    saved, loaded = reversed(pair) if backwards else pair
    nn.init.normal_(saved.networks.weight)
    loaded.load_state_dict(safetensors.torch.load(safetensors.torch.save(saved.state_dict())))
    x = torch.randn(2, 5, 3, device=device)
    assert scores(loaded, x).equal(scores(saved, x))
    assert samples(loaded.cpu().networks).equal(samples(saved.cpu().networks))


def test_so_is_any_drift_and_a_leak_that_was_set_later():
    for build in lambda: Diffusion(nn.Linear(3, 3), 2, 1), lambda: MemoryNetwork(2, 1, clock=False):
        saved, loaded = build(), build()
        saved.leak = 0.7
        loaded.load_state_dict(saved.state_dict())
        assert samples(loaded).equal(samples(saved))


@pytest.mark.parametrize("dtype", [torch.half, torch.float, torch.double])
def test_casting_rounds_no_setting(dtype):
    saved, loaded = copy.deepcopy(DiffusionNetwork(3, 2, **OTHER).to(dtype)), DiffusionNetwork(3, 2)
    loaded.load_state_dict(saved.state_dict())
    assert settings_of(loaded) == OTHER
    loaded.load_state_dict({key: value.to(dtype) for key, value in saved.state_dict().items()})
    assert settings_of(loaded) == OTHER


def test_a_state_of_an_earlier_release_loads_and_leaves_the_settings():
    saved, loaded = (nn.Sequential(NetworkBank(2, 3, 2, **options)) for options in ({}, OTHER))
    state = saved.state_dict()
    del state["0.networks._extra_state"]
    loaded.load_state_dict(state)
    assert "0.networks._extra_state" not in state
    assert loaded[0].networks.weight.equal(saved[0].networks.weight)
    assert settings_of(loaded[0].networks) == OTHER


@pytest.mark.parametrize(
    ("build", "strict"),
    [
        (lambda: DiffusionNetwork(3, 2, **OTHER), False),
        (lambda: ParticleFilter(Diffusion(nn.Linear(5, 5), 3, 2)), True),
    ],
)
def test_a_functional_call_takes_the_whole_state(build, strict):
    net, other, x = build(), build(), torch.randn(2, 5, 3)
    options = {"generator": torch.Generator().manual_seed(0)}
    found = torch.func.functional_call(net, other.state_dict(), x, options, strict=strict)
    assert found.equal(scores(other, x))
