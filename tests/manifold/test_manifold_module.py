"""What any torch module owes its user: shapes, dtypes, devices and saving."""

import copy
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
from support.manifolds import assert_near, fitted

from manifold import Manifold, classify
from manifold.shapes import sphere

QUERIES = {
    "closest": (lambda m, x: m(x), (3,)),
    "distance": (lambda m, x: m.distance(x), ()),
    "tangent": (lambda m, x: m.tangent(x), (2, 3)),
    "complete": (lambda m, x: m.complete(x.where(x != x[..., :1], torch.nan), x), (3,)),
    "interpolate": (lambda m, x: m.interpolate(x, x + 0.2, [0.2, 0.9]), (2, 3)),
    "walk": (lambda m, x: m.interpolate(x, x + 0.2, method="walk"), (3,)),
    "predict": (lambda m, x: m.predict(x, x + 0.1, 2), (2, 3)),
    "snake": (lambda m, x: m.snake(x, x + 0.2, 4, 2)[-1], (4, 3)),
    "resample": (
        lambda m, x: m.resample(torch.stack([x, x + 0.2], -2), torch.arange(2), torch.ones(4) / 2),
        (4, 3),
    ),
}
every_query = pytest.mark.parametrize("name", QUERIES)


@every_query
@pytest.mark.parametrize("batch", [(), (0,), (1,), (2, 0), (2, 3)])
def test_any_batch_shape(name, batch):
    query, shape = QUERIES[name]
    x = sphere(torch.Size(batch).numel()).view(*batch, 3)
    assert query(fitted("sphere"), x).shape == (*batch, *shape)
    assert classify(x, [fitted("sphere")]).shape == batch


@every_query
@pytest.mark.parametrize("stored", [torch.float32, torch.float64])
@pytest.mark.parametrize("asked", [torch.bfloat16, torch.float32, torch.float64])
def test_answers_have_the_querys_dtype_and_device(name, stored, asked, device):
    query, x = QUERIES[name][0], torch.tensor([[0.75, 0.5, 0.375]], dtype=torch.float64)
    answer = query(copy.deepcopy(fitted("sphere")).to(device, stored), x.to(device, asked))
    assert (answer.dtype, answer.device.type) == (asked, device.type)
    assert_near(answer, query(fitted("sphere"), x), 0.02 if asked == torch.bfloat16 else 1e-3)


@every_query
def test_transposed_points(name):
    query, x = QUERIES[name][0], sphere(6).T.contiguous().view(3, 2, 3).permute(1, 2, 0)
    assert_near(query(fitted("sphere"), x), query(fitted("sphere"), x.contiguous()), 1e-6)


@every_query
def test_autocast_changes_nothing(name):
    query, m, x = QUERIES[name][0], copy.deepcopy(fitted("sphere")).float(), sphere(5)
    with torch.autocast("cpu"):
        inside = query(m, x)
    assert inside.equal(query(m, x))


def test_fitting_takes_the_points_dtype_and_device_and_any_leading_shape(device):
    m = Manifold(patches=8).fit(sphere(120).view(4, 30, 3).to(device))
    assert (m.centres.dtype, m.centres.device.type) == (torch.float32, device.type)
    assert_near(m.sample(50).norm(dim=1), 1, 0.1)
    assert m.sample(0).shape == (0, 3)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
def test_a_fit_made_in_any_grad_mode_can_be_differentiated(mode):
    with mode():
        m = Manifold(patches=8).fit(sphere(60) * torch.ones(3, requires_grad=True))
    x = sphere(4).requires_grad_()
    m(x).sum().backward()
    assert x.grad.abs().sum() > 0


@pytest.mark.parametrize("curved", [False, True])
def test_state_round_trips_through_safetensors_inside_another_module(curved):
    m, x = fitted("roll", patches=128, curved=curved, refine=False), 5 * torch.randn(9, 3)
    state = safetensors.torch.load(safetensors.torch.save(torch.nn.Sequential(m).state_dict()))
    for target in (Manifold(), copy.deepcopy(fitted("circle"))):
        torch.nn.Sequential(target).load_state_dict(state)
        assert repr(target) == repr(m)
        assert target(x).equal(m(x))
        assert target.interpolate(x[0], x[1]).equal(m.interpolate(x[0], x[1]))


def test_loading_refuses_a_newer_format_and_missing_entries():
    state, m = dict(fitted("circle").state_dict()), copy.deepcopy(fitted("sphere"))
    with pytest.raises(ValueError, match="has format 2"):
        m.load_state_dict({**state, "format": torch.tensor(2)})
    with pytest.raises(ValueError, match="lacks widths"):
        m.load_state_dict({key: value for key, value in state.items() if key != "widths"})
    assert m.centres.equal(fitted("sphere").centres)


def test_an_unfitted_manifold_says_so():
    m = Manifold().double()
    m.load_state_dict(Manifold().state_dict())
    assert repr(m) == "Manifold(not fitted)"
    with pytest.raises(ValueError, match="not fitted"):
        m(torch.zeros(3))


def test_points_of_the_wrong_size_are_refused():
    with pytest.raises(
        ValueError, match=r"shape \(\.\.\., 3\), not torch.float32 of shape \(3, 2\)"
    ):
        fitted("sphere")(torch.zeros(3, 2))


def test_vmap_gives_jacobians_that_project_onto_the_tangent():
    x = sphere(5).double()
    jacobians = torch.func.vmap(torch.func.jacrev(fitted("sphere")))(x)
    assert_near(jacobians, torch.eye(3) - x[:, None] * x[..., None], 0.05)


def test_the_example_draws_its_picture(tmp_path):
    script, picture = Path(__file__).parents[2] / "examples/manifolds.py", tmp_path / "out.png"
    subprocess.run([sys.executable, script, "--seeds", "1", "--out", picture], check=True)
    assert picture.stat().st_size > 10_000
