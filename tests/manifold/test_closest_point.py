import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.manifolds import assert_near, fitted

from manifold import Manifold
from manifold.patches import Patches, foot
from manifold.projector import Projector
from manifold.shapes import embed, sphere, torus


def equation_one(m, x):
    """One patch at a time; a curved one's foot is the root of its defining equation."""
    squared = torch.cdist(x, m.centres).square()
    influence = torch.exp(-(squared - squared.amin(1, keepdim=True)) / (2 * m.widths**2))
    total = torch.zeros_like(x)
    for i, (centre, frame) in enumerate(zip(m.centres, m.frames, strict=True)):
        t, s = ((x - centre) @ frame.T).tensor_split([m.dim], 1)
        h = torch.einsum("qi,nij,qj->qn", t, m.curvatures[i], t)
        sh, hh = ((a * h).sum(1, True) / t.square().sum(1, True) for a in (s, h))
        low, high = torch.zeros_like(sh), torch.full_like(sh, 2)
        for _ in range(45):
            middle = (low + high) / 2
            short = 1 / middle > 1 - 2 * sh + 2 * hh * middle / (2 - middle)
            low, high = middle.where(short, low), high.where(short, middle)
        total += influence[:, i, None] * (centre + torch.cat([low * t, low**2 * h], 1) @ frame)
    return total / influence.sum(1, keepdim=True)


@pytest.mark.parametrize("curved", [False, True])
@pytest.mark.parametrize(("shape", "patches"), [("noisy", 8), ("roll", 128)])
@pytest.mark.parametrize("count", [50, 30_000])
def test_is_equation_one_for_small_and_large_batches(shape, patches, curved, count):
    m = fitted(shape, patches=patches, curved=curved, refine=False)
    x = m.sample(count) + 0.2 * torch.randn(count, m.centres.shape[1])
    some = slice(None, None, count // 50)
    assert_near(m(x)[some], equation_one(m, x[some]), 1e-8)


def test_large_batches_have_the_gradients_of_small_ones():
    m = fitted("roll", patches=128, curved=True, refine=False)
    x = (m.sample(9000) + 0.2 * torch.randn(9000, 3)).requires_grad_()
    (whole,) = torch.autograd.grad(m(x).square().sum(), x)
    (part,) = torch.autograd.grad(m(x[-40:]).square().sum(), x)
    assert_near(whole[-40:], part[-40:], 1e-8)


def test_one_flat_patch_is_principal_components():
    points = torch.randn(300, 6, dtype=torch.float64) * torch.tensor([5, 3, 1, 0.5, 0.2, 0.1]) + 7
    mean, x = points.mean(0), torch.randn(20, 6, dtype=torch.float64)
    axes = torch.linalg.svd(points - mean).Vh[:2]
    m = Manifold(2, 1, curved=False, refine=False).fit(points)
    assert_near(m(x), mean + (x - mean) @ axes.T @ axes, 1e-9)


@given(st.floats(-0.6, 0.6), st.floats(-0.3, 0.3))
def test_a_curved_patch_finds_the_foot_of_its_normal(t, distance):
    """On y = x² / 2, queries along the normal at t come back to t."""
    along = torch.tensor([t - distance * t], dtype=torch.float64)
    across = torch.tensor([t**2 / 2 + distance], dtype=torch.float64)
    assert_near(foot(along, across, along**2 / 2) * along, t, 0.05 * abs(distance) + 1e-12)


def test_sphere_of_fifty_samples_is_an_eighth_of_the_nearest_samples_error():
    errors = torch.zeros(3)
    for _ in range(3):
        points, truth = sphere(50), sphere(500)
        x = truth * (0.5 + torch.rand(500, 1))
        answers = [Manifold().fit(points)(x), x, points[torch.cdist(x, points).argmin(1)]]
        errors += (torch.stack(answers) - truth).square().sum(2).mean(1)
    ours, unchanged, nearest = errors
    assert ours < nearest / 8 < unchanged


def test_curved_patches_also_beat_flat_ones_on_a_torus():
    points, truth = torus(600), torus(500)
    normal = truth - 2 * torch.nn.functional.normalize(truth * torch.tensor([1, 1, 0]), dim=1)
    x = truth + 0.3 * (2 * torch.rand(500, 1) - 1) * normal
    flat, curved = (
        (Manifold(patches=64, curved=kind).fit(points)(x) - truth).square().sum(1).mean()
        for kind in (False, True)
    )
    assert curved < flat / 4


def test_distance_and_tangent_on_a_sphere():
    m, truth = fitted("sphere"), sphere(200).double()
    radii = 0.7 + 0.6 * torch.rand(200, 1, dtype=torch.float64)
    assert_near(m.distance(truth * radii), (radii[:, 0] - 1).abs(), 5e-3)
    tangent = m.tangent(truth * radii)
    assert_near(tangent @ tangent.mT, torch.eye(2), 1e-12)
    assert_near(tangent @ truth[..., None], 0, 0.05)


@pytest.mark.parametrize("query", ["forward", "distance", "tangent"])
def test_gradients_match_finite_differences(query):
    x = (1.2 * sphere(3)).double().requires_grad_()
    assert torch.autograd.gradcheck(getattr(fitted("sphere"), query), x, atol=1e-4)


@pytest.mark.parametrize("curved", [False, True])
def test_far_queries_the_centre_and_the_patches_own_centres_are_finite(curved):
    m, truth = Manifold(patches=32, curved=curved).fit(sphere(400)), sphere(50)
    x = torch.cat([1000 * truth, torch.zeros(1, 3), m.centres]).requires_grad_()
    for query in (m, m.distance, m.tangent):
        answer = query(x)
        assert answer.isfinite().all()
        assert torch.autograd.grad(answer.sum(), x)[0].isfinite().all()
    if curved:
        assert_near(m(1000 * truth), truth, 0.15)


def test_an_isotropic_patch_has_finite_gradients():
    grid = torch.cartesian_prod(*[torch.arange(-4.0, 5)] * 2, torch.zeros(1))
    m = Manifold(patches=1, curved=True).fit(grid)
    x = torch.tensor([[0.0, 0, 0], [0, 0, 1], [1, 1, 1]], requires_grad=True)
    (m(x).sum() + m.distance(x).sum() + m.tangent(x).sum()).backward()
    assert x.grad.isfinite().all()
    assert_near(m(x), x * torch.tensor([1, 1, 0]), 1e-5)


@pytest.mark.parametrize("count", [5, 20_000])
def test_a_nan_spoils_its_own_point_only(count):
    m = fitted("roll", patches=128, curved=True, refine=False)
    x = m.sample(count)
    x[3, 1] = torch.nan
    assert m(x).isnan().any(1).nonzero().tolist() == [[3]]


@pytest.mark.parametrize(("scale", "shift"), [(1e-4, 0), (1e4, 0), (1e-12, 0), (1e12, 0), (1, 1e4)])
def test_units_and_offsets_do_not_matter_in_float32(scale, shift):
    points, truth = sphere(200, 1), sphere(50, 1)
    m = Manifold().fit(points * scale + shift)
    x = (1.1 * truth * scale + shift).requires_grad_()
    assert m.dim == 1
    assert_near((m(x) - shift) / scale, truth, 5e-3)
    assert torch.autograd.grad(m(x).sum(), x)[0].isfinite().all()
    ends = torch.eye(2) * scale + shift
    assert_near((m.interpolate(*ends) - shift) / scale, 0.5**0.5, 0.01)
    half = torch.tensor([0.6, torch.nan]) * scale + shift
    assert_near(((m.complete(half) - shift) / scale).abs(), [0.6, 0.8], 0.01)


def test_small_clusters_far_apart_keep_their_detail_in_float32():
    ring, far = sphere(200, 1), torch.tensor([3000.0, 0])
    m = Manifold(1, 32).fit(torch.cat([ring, ring + far]))
    assert_near(m(1.2 * ring + far), ring + far, 0.02)


def test_many_features_are_learned_in_their_leading_subspace():
    points = embed(sphere(400, 1), 1000)
    m = Manifold().fit(points[:300])
    assert m.dim == 1
    assert_near(m(1.2 * points[300:]), points[300:], 2e-3)


def test_a_gpu_gets_a_few_large_blocks_and_never_waits():
    """Meta tensors have no values, so any wait for one would be an error."""
    shapes = (256, 80), (256, 6, 80), (256, 1, 5, 5), (256,), (100_000, 80)
    *patches, x = (torch.empty(shape, device="meta") for shape in shapes)
    projector = Projector(Patches(*patches))
    assert projector(x).shape == x.shape
    assert projector.block_size > len(x) / 4
