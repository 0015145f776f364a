"""Completion, classification and sampling."""

from functools import cache

import pytest
import torch
from scipy.stats import kstest
from support.manifolds import assert_near, at_angles, fitted
from torch import nan

from manifold import Manifold, classify, complete
from manifold.shapes import sphere


@cache
def graph(function, low=0.0, high=1.0):
    x = torch.linspace(low, high, 200, dtype=torch.float64)
    return Manifold().fit(torch.stack([x, function(x)], 1))


def test_regression_in_either_direction_in_one_batch():
    x = torch.rand(40, dtype=torch.float64)
    truth = torch.stack([x, x.exp()], 1)
    given = truth.clone()
    given[:15, 0] = given[15:30, 1] = nan
    completed = graph(torch.exp).complete(given)
    assert_near(completed, truth, 2e-3)
    assert completed[~given.isnan()].equal(truth[~given.isnan()])


def test_regression_has_the_functions_derivative():
    x = torch.tensor([0.3, 0.7], dtype=torch.float64, requires_grad=True)
    graph(torch.exp).complete(torch.stack([x, torch.full_like(x, nan)], 1))[:, 1].sum().backward()
    assert_near(x.grad, x.detach().exp(), 0.02)


def test_completion_finds_a_branch_and_a_guess_picks_one():
    m, truth = fitted("circle"), at_angles([40, 100, 220, 300])
    given = truth.index_fill(1, torch.tensor(1), nan)
    assert_near(m.complete(given).abs(), truth.abs(), 2e-3)
    assert_near(m.complete(given, guess=truth.sign()), truth, 2e-3)


def test_completion_with_no_exact_answer_or_nothing_known():
    m = fitted("circle")
    assert_near(m.complete(torch.tensor([1.2, nan])), [1.2, 0], 0.02)
    assert_near(m.complete(torch.tensor([nan, nan])).norm(), 1, 2e-3)


def test_completion_restores_half_the_coordinates_under_noise():
    m = fitted("noisy")
    truth = m.sample(100)
    hidden = torch.rand(100, 12).argsort(1) < 6
    error = m.complete((truth + 0.01 * torch.randn_like(truth)).masked_fill(hidden, nan)) - truth
    assert error[hidden].square().mean() < 0.02 * truth.var(0).mean()


@pytest.mark.parametrize("known", [0, 1, 2, 3])
def test_a_chain_of_constraints_is_solved_from_any_link(known):
    truth = torch.tensor([0.6, 0.36, 0.1296, 1.1384], dtype=torch.float64)
    given = truth.where(torch.arange(4) == known, nan)
    manifolds = [graph(torch.square), graph(torch.exp), graph(torch.square)]
    assert_near(complete(given, manifolds, [[0, 1], [2, 3], [1, 2]]), truth, 3e-3)


def test_two_manifolds_of_one_space_meet_where_they_cross():
    crossing = complete(torch.tensor([nan, nan]), [fitted("circle"), graph(torch.square)])
    y = (5**0.5 - 1) / 2
    assert_near(crossing, [y**0.5, y], 2e-3)


@pytest.mark.parametrize(
    ("x", "arguments", "message"),
    [
        ([0.5, nan, nan], {}, r"need \[2\] distinct columns"),
        ([0.5, nan, nan], {"columns": [[0, 0]]}, "distinct columns"),
        ([0.5, nan, nan], {"columns": [[0, 3]]}, "no column 3"),
        ([0.5, nan, nan], {"columns": [[0, 1]]}, "column 2 is unknown"),
        ([torch.inf, nan], {}, r"x\[0\] is inf"),
        ([0.5, nan], {"guess": torch.tensor([0, nan])}, r"guess\[1\] is nan"),
    ],
)
def test_completion_refusals(x, arguments, message):
    with pytest.raises(ValueError, match=message):
        complete(torch.tensor(x), [fitted("circle")], **arguments)


def test_classification_by_the_nearest_ring():
    rings = torch.nn.ModuleList(Manifold(patches=8).fit(r * sphere(100, 1)) for r in (1, 2, 3))
    labels = torch.randint(3, (5, 40))
    x = sphere(200, 1).view(5, 40, 2) * (labels + 0.6 + 0.8 * torch.rand(5, 40))[..., None]
    assert classify(x, rings).equal(labels)


def test_classification_does_not_follow_a_manifold_beyond_its_samples():
    left, right = graph(torch.zeros_like, 0, 1), graph(lambda x: 0.1 + 0 * x, 3, 4)
    x = torch.tensor([[0.5, 0.1], [3.5, 0.0]])
    assert (left.distance(x) > right.distance(x)).tolist() == [True, False]
    assert classify(x, [left, right]).tolist() == [0, 1]


def test_classification_refusals():
    with pytest.raises(ValueError, match="at least one manifold"):
        classify(torch.zeros(2), [])
    with pytest.raises(ValueError, match="is nan"):
        classify(torch.tensor([0, nan]), [fitted("circle")])


def test_samples_lie_on_the_surface_with_the_datas_density():
    degrees = 180 * torch.rand(4000).sqrt()
    samples = Manifold(patches=16).fit(at_angles(degrees)).sample(1500)
    assert_near(samples.norm(dim=1), 1, 5e-3)
    shares = samples[:, 0].clamp(-1, 1).acos() / torch.pi
    assert kstest(shares**2, "uniform").pvalue > 0.01
    assert kstest(shares, "uniform").pvalue < 1e-6


def test_a_generator_fixes_the_samples():
    first, again = (fitted("sphere").sample(9, torch.Generator().manual_seed(3)) for _ in range(2))
    assert first.equal(again)
