"""`torch.func` gives what a loop of ordinary calls and `backward` gives."""

import copy

import pytest
import torch
from support.networks import VARIANTS, random_network, seeded, uneven_times
from torch.func import functional_call, grad, jacrev, stack_module_state, vmap
from torch.testing import assert_close

from diffnet import Diffusion, NetworkBank, ParticleFilter, clock_bank
from diffnet.deep import DeepClassifier

MODELS = {
    **{name: lambda o=o: random_network(batch_shape=(2,), **o) for name, o in VARIANTS.items()},
    "one network": random_network,
    "no hidden nodes": lambda: random_network(hidden=0),
    "resampled": lambda: ParticleFilter(random_network()),
    "any drift": lambda: ParticleFilter(Diffusion(torch.nn.Linear(5, 5), 3, 2).double()),
    "bank": lambda: NetworkBank(2, 3, 2, learn_dispersion=True).double(),
    "frozen clocks": lambda: clock_bank(9, 3, 4, duration=5, frozen=True).double(),
    "deep": lambda: DeepClassifier(torch.nn.Linear(3, 2), clock_bank(2, 2, 3, duration=5)).double(),
}


def sequences():
    return torch.randn(4, 6, 3).double(), torch.tensor([6, 3, 1, 5]), uneven_times(4, 6)


@pytest.mark.parametrize("name", MODELS)
def test_per_sample_gradients(name):
    model, given = MODELS[name](), sequences()
    parameters = dict(model.named_parameters())

    def loss(parameters, *sample):
        batch = tuple(part[None] for part in sample)
        return functional_call(model, parameters, batch, {"generator": seeded()}).square().sum()

    of_parameters, of_x = vmap(grad(loss, (0, 1)), (None, 0, 0, 0))(parameters, *given)
    for i, (x, *rest) in enumerate(zip(*given, strict=True)):
        inputs = x.requires_grad_(), *parameters.values()
        expected = torch.autograd.grad(loss(parameters, x, *rest), inputs, materialize_grads=True)
        assert_close([of_x[i], *(each[i] for each in of_parameters.values())], expected)
        alone = grad(loss, (0, 1))(parameters, x, *rest)
        assert_close([alone[1], *alone[0].values()], expected)


@pytest.mark.parametrize("variant", ["paper", "two leaks", "coupled"])
def test_an_ensemble_of_stacked_networks_and_its_gradient(variant):
    nets = [random_network(batch_shape=(2,), **VARIANTS[variant]) for _ in range(3)]
    nets[1].hidden_dispersion *= 2
    nets[1].hidden_whitening /= 2
    (parameters, buffers), given = stack_module_state(nets), sequences()

    def score(*state):
        return functional_call(nets[0], state, given, {"generator": seeded()})

    found = vmap(score)(parameters, buffers)
    expected = torch.stack([net(*given, generator=seeded()) for net in nets])
    assert_close(found, expected)
    (found.square().sum() + expected.square().sum()).backward()
    for name, stacked in parameters.items():
        assert_close(stacked.grad, torch.stack([net.get_parameter(name).grad for net in nets]))


def test_a_jacobian_and_nested_maps_along_any_dimension():
    net, x = random_network(batch_shape=(2,), leak=1.0), torch.randn(2, 4, 3).double()

    def score(x):
        return net.log_likelihood(x, generator=seeded())

    assert_close(jacrev(score)(x), torch.autograd.functional.jacobian(score, x))
    many = torch.randn(2, 5, 4, 3, 6).double()
    found = vmap(vmap(score, 1), 4)(many)
    assert_close(found[4, 3], score(many[:, 3, ..., 4]))


def test_each_index_gets_paths_of_its_own_only_if_that_is_asked_for():
    net, x = random_network(), torch.randn(2, 6, 3).double().expand(3, -1, -1, -1)
    assert vmap(net)(x).std(0).eq(0).all()
    assert vmap(net, randomness="different")(x).std(0).gt(0).all()

    def loss(bias, x):
        return functional_call(net, {"bias": bias}, (x,), {"generator": seeded()}).sum()

    together = vmap(grad(loss), (None, 0), randomness="different")(net.bias, x).sum(0)
    (bias := copy.deepcopy(net.bias)).grad = None
    vmap(loss, (None, 0), randomness="different")(bias, x).sum().backward()
    assert_close(together, bias.grad)


def test_a_malformed_sequence_scores_nan():
    x = torch.randn(3, 1, 6, 3).double()
    x[1, 0, 2, 0] = torch.nan
    assert vmap(random_network())(x).isnan().flatten().tolist() == [False, True, False]
