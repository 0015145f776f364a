"""The Numba kernels of eqs. 8 and 15 against their definition in plain torch."""

import itertools
import math

import pytest
import torch
from support.networks import VARIANTS, random_network, seeded, uneven_times
from torch.testing import assert_close

from diffnet import FixedStart
from diffnet.likelihood import cpu, operands_of
from diffnet.likelihood.operands import Operands
from diffnet.likelihood.stages import Stages
from diffnet.noise import Draw


def assert_is_the_definition(net, x, lengths=None, times=None, paths=20, ratio=False):
    """In value, weights and every gradient, with a gradient from upstream of both signs."""
    x = x.to(net.bias).requires_grad_()
    o, options = operands_of(net, x, lengths, times, Draw(paths, seeded()), ratio)
    options = options._replace(undriven=False)
    exact = Operands._make(t.double() if t is not None and t.is_floating_point() else t for t in o)
    assert cpu.supports(o, options)
    results = []
    with torch.no_grad():
        for kind, operands in (cpu.Kernels, o), (Stages, exact):
            run = kind(operands, options)
            value, weights, saved = run.estimate(operands)
            assert [tensor.shape for tensor in saved] == kind.saved_shapes(operands)
            upstream = torch.randn(value.shape, generator=seeded()).to(value)
            results.append(
                [value, weights, *run.gradient(operands, upstream, True, weights, saved)]
            )
        unsaved = cpu.Kernels(o, options._replace(save=False)).estimate(o)
    assert_close(unsaved[:2], results[0][:2], rtol=1e-14, atol=0)
    tolerance = 1e-10 if x.dtype == torch.float64 else 1e-4
    for found, expected in zip(*results, strict=True):
        largest = expected.abs().max().item() if expected.numel() else 0
        assert_close(found.double(), expected, rtol=0, atol=tolerance * largest)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("sources", [None, 1, 19])
@pytest.mark.parametrize(("hidden", "paths"), [*itertools.product([1, 5, 33], [1, 20, 1000])])
def test_any_number_of_nodes_sources_and_paths(hidden, paths, sources, dtype):
    options = {"leak": 2.0, "hidden_leak": 5.0}
    if sources:
        options["hidden_dispersion"] = torch.randn(hidden, sources) / sources**0.5
        options["hidden_start"] = FixedStart(torch.randn(hidden), torch.randn(hidden, 2))
    net = random_network(3, hidden, (2,), hidden**-0.5, **options).to(dtype)
    x, lengths = 0.3 * torch.randn(4, 10, 3), torch.tensor([10, 0, 2, 7])
    assert_is_the_definition(net, x, lengths, uneven_times(4, 10), paths)


@pytest.mark.parametrize("ratio", [False, True])
@pytest.mark.parametrize(
    ("observed", "hidden", "batch"), [(1, 0, 1), (62, 5, 3), (17, 33, 2), (3, 2, 401)]
)
def test_any_number_of_features_and_sequences(observed, hidden, batch, ratio):
    net = random_network(observed, hidden, (3,), (observed + hidden) ** -0.5)
    assert_is_the_definition(net, torch.randn(3, batch, 6, observed), ratio=ratio)


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_option_with_networks_that_broadcasting_uses_twice(variant):
    net = random_network(batch_shape=(2, 1, 2), **VARIANTS[variant])
    x, lengths = torch.randn(3, 1, 4, 6, 3), torch.randint(7, (2, 1, 1, 4))
    assert_is_the_definition(net, x, lengths, uneven_times(3, 1, 4, 6))


def test_weights_of_zero_whose_products_are_left_out():
    net = random_network(lateral=False, hidden_dispersion=torch.ones(2, 1), batch_shape=(3,))
    net.weight.data[1, :2] = 0
    assert_is_the_definition(net, torch.randn(2, 6, 3))


def test_many_steps_in_blocks_of_fewer_paths():
    net = random_network(2, 33, scale=0.1, leak=1.0)
    assert_is_the_definition(net, 0.1 * torch.randn(1, 2100, 2), paths=33)


def test_a_malformed_sequence_spoils_no_other_and_no_length_leads_out_of_bounds():
    net, x, lengths = random_network(), torch.randn(5, 6, 3).double(), torch.tensor([6] * 5)
    expected = net(x, lengths, generator=seeded()).detach()
    x[0, 2, 1], lengths[2], lengths[3], expected[[0, 2, 3]] = math.inf, 10**9, -5, math.nan
    o, options = operands_of(net, x, lengths, None, Draw(20, seeded()))
    with torch.no_grad():
        assert_close(cpu.Kernels(o, options).estimate(o).value, expected, equal_nan=True)
