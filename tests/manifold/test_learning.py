import pytest
import torch
from support.manifolds import assert_near

from manifold import Manifold, principal_values
from manifold.dimension import estimate_dimension
from manifold.kmeans import kmeans, nearest
from manifold.learner import Learner, Settings
from manifold.projector import Projector
from manifold.refinement import descend, em_round
from manifold.repeats import merge_repeats
from manifold.selection import held_out_masks
from manifold.shapes import embed, sphere, swiss_roll, torus

SHAPES = {
    "circle": (lambda count: sphere(count, 1), 1),
    "sphere": (sphere, 2),
    "torus": (torus, 2),
    "roll": (swiss_roll, 2),
    "5-sphere": (lambda count: sphere(count, 5), 5),
    "strip": (lambda count: torch.rand(count, 2) * torch.tensor([8, 1]), 2),
}


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("name", SHAPES)
def test_dimension_in_eighty_dimensions(name, noise):
    shape, dim = SHAPES[name]
    assert estimate_dimension(embed(shape(1500), 80, noise).double()) == dim


def test_data_with_no_structure_gets_a_dimension_below_its_features():
    assert 1 <= Manifold().fit(torch.randn(200, 4)).dim <= 3


def test_principal_values_of_a_spherical_cap():
    """A share f of the sphere has heights even over 2f, and a mean squared radius 2f − 4f²/3."""
    share = 0.05
    (values,) = principal_values(sphere(3000), [150])
    assert values[2] == pytest.approx(2 * share / 12**0.5, rel=0.05)
    assert values[:2].square().sum() == pytest.approx(2 * share - 4 * share**2 / 3, rel=0.05)


def test_kmeans_finds_separate_clusters_of_unequal_size():
    labels = torch.multinomial(torch.tensor([20.0, 5, 1]), 600, replacement=True)
    points = 50 * torch.eye(3)[labels] + torch.randn(600, 3)
    centres = kmeans(points, 3, torch.Generator().manual_seed(0))
    means = torch.stack([points[labels == label].mean(0) for label in range(3)])
    assert_near(centres[nearest(means, centres)], means, 1e-3)


@pytest.mark.parametrize("normals", [0, 1])
@pytest.mark.parametrize("refine", [em_round, descend])
def test_each_refinement_lowers_the_error_of_new_points(refine, normals):
    learner, new = Learner(torus(1500).double(), 2, None, 0), torus(500).double()
    settings = Settings(patches=32, normals=normals, overlap=3)
    first = learner.build(settings)
    before, after = (
        (Projector(patches)(new) - new).square().mean()
        for patches in (first, refine(learner, settings, first))
    )
    assert after < 0.7 * before


def test_a_curved_patch_recovers_a_tilted_saddle():
    x, y = 2 * torch.rand(2, 400, dtype=torch.float64) - 1
    m = Manifold(2, 1, curved=True).fit(embed(torch.stack([x, y, 0.2 * (x * x - y * y)], 1), 5))
    assert_near(torch.linalg.eigvalsh(m.curvatures[0, 0]), [-0.2, 0.2], 0.01)


def test_a_plane_gets_one_flat_patch():
    m = Manifold().fit(embed(torch.randn(500, 2), 6, noise=0.01))
    assert (m.dim, m.patches, m.curved) == (2, 1, False)


def test_noise_is_removed_and_not_followed():
    """Many small patches have the least held-out error here, and would keep most of the noise."""
    points, new = (sphere(count, 1) + 0.12 * torch.randn(count, 2) for count in (2000, 500))
    chosen, crumpled = Manifold().fit(points), Manifold(1, 256, 12).fit(points)
    assert crumpled.distance(new).mean() < chosen.distance(new).mean()
    assert (chosen(new).norm(dim=1) - 1).std() < 0.03 < (crumpled(new).norm(dim=1) - 1).std()


@pytest.mark.parametrize("stray", [0, 1, 2])
def test_one_stray_point_does_not_spoil_the_rest(stray):
    points, truth = sphere(500), sphere(200)
    points[stray] = 100
    m = Manifold(seed=stray).fit(points)
    assert m.dim == 2
    assert (m(1.1 * truth) - truth).norm(dim=1).mean() < 0.01


def test_groups_are_held_out_whole():
    groups = torch.randint(7, (200,)) * 10
    masks = held_out_masks(200, groups)
    assert torch.stack(masks).sum(0).eq(1).all()
    assert not any(torch.isin(groups[mask], groups[~mask]).any() for mask in masks)


def test_groups_keep_the_fit_from_learning_each_group():
    """Parallel lines, one to a group: the next group's line cannot be known."""
    groups = torch.arange(900) % 9
    points = torch.cat([10 * torch.rand(900, 1), 0.2 * torch.randn(9, 6)[groups]], 1)
    assert Manifold(1).fit(points, groups).patches < 8 <= Manifold(1).fit(points).patches


def test_given_settings_are_kept():
    m = Manifold(dim=1, patches=7, neighbours=15, curved=False).fit(sphere(100))
    assert (m.dim, m.patches, m.neighbours, m.curved) == (1, 7, 15, False)
    assert repr(m) == "Manifold(dim=1, patches=7, neighbours=15, curved=False)"


def test_the_seed_fixes_the_fit_and_torchs_state_is_untouched():
    points = sphere(100)
    state = torch.get_rng_state()
    first, again, other = (Manifold(patches=8, seed=seed).fit(points) for seed in (1, 1, 2))
    assert first.centres.equal(again.centres)
    assert not first.centres.equal(other.centres)
    assert torch.get_rng_state().equal(state)


def test_repeated_points_and_fewer_points_than_patches():
    points = sphere(12, 1)
    m = Manifold(patches=50).fit(points.repeat(40, 1))
    assert m.patches <= 12
    assert_near(m(points), points, 0.1)


def test_jittered_triplicates_fit_as_well_as_their_originals():
    points, truth = sphere(300), sphere(200)
    fits = [Manifold().fit(x + 1e-3 * torch.randn_like(x)) for x in (points, points.repeat(3, 1))]
    once, thrice = ((m(1.1 * truth) - truth).norm(dim=1).mean() for m in fits)
    assert fits[1].dim == 2
    assert thrice < 1.5 * once


@pytest.mark.parametrize("copies", [2, 10, torch.arange(300) % 8 + 1])
@pytest.mark.parametrize("jitter", [1e-9, 5e-3])
def test_repeats_of_any_number_are_merged(copies, jitter):
    points = sphere(300, 3).double().repeat_interleave(copies, 0)
    points = (points + jitter * torch.randn_like(points))[torch.randperm(len(points))]
    merged, firsts = merge_repeats(points)
    assert 285 <= len(merged) <= 310
    assert estimate_dimension(merged) == 3
    assert (merged - points[firsts]).norm(dim=1).max() < 20 * jitter + 1e-6


def test_close_points_that_are_no_repeats_stay():
    uneven = torch.randn(500, 1).mul(2).exp().expand(-1, 2)
    apart = sphere(500, 1) + 1e3 * (torch.arange(500) % 5)[:, None]
    for points in (sphere(500, 1), uneven, apart, swiss_roll(500)):
        assert len(merge_repeats(points.double())[0]) == 500


def test_a_few_distinct_points_among_very_many_repeats_are_found():
    points = torch.cat([torch.tensor([[1.0, 0]]).expand(60_000, 2), sphere(60, 1)])
    truth = sphere(100, 1)
    assert_near(Manifold().fit(points)(truth), truth, 0.02)


def test_constant_and_identical_features():
    ring = sphere(200, 1)
    points = torch.cat([ring, ring[:, :1], torch.full((200, 1), 5.0)], 1)
    m = Manifold().fit(points)
    assert m.dim == 1
    assert_near(m(points), points, 2e-3)


@pytest.mark.parametrize("count", [4, 5, 7, 11])
@pytest.mark.parametrize("features", [2, 30, 500])
def test_the_fewest_points_fit(count, features):
    points = torch.randn(count, features)
    m = Manifold(refine=count < 6).fit(points)
    assert m.distance(points).mean() < points.var(0).sum().sqrt()


@pytest.mark.parametrize(
    ("settings", "points", "message"),
    [
        ({}, torch.ones(100, 3), "at least 4 distinct points, not 1"),
        ({}, torch.empty(0, 3), "at least 4 distinct points, not 0"),
        ({"dim": 3}, torch.eye(6), "at least 8 distinct points, not 6"),
        ({"dim": 3}, torch.eye(3), "more features than the dimension"),
        ({}, torch.ones(9), "shape"),
        ({}, torch.tensor([[0, 1], [2, torch.inf]]), r"points\[1, 1\] is inf"),
        ({"dim": 0}, None, "dim must be a whole number of at least 1"),
        ({"patches": 10**6}, None, "at most 4096"),
        ({"dim": 4, "neighbours": 4}, None, "at least 5 neighbours"),
    ],
)
def test_refusals(settings, points, message):
    with pytest.raises(ValueError, match=message):
        Manifold(**settings).fit(points)


def test_a_refused_fit_keeps_the_last_one():
    points = sphere(60)
    m = Manifold(patches=4).fit(points)
    before = m(points)
    with pytest.raises(ValueError, match="holding out a group"):
        m.fit(points, torch.zeros(60, dtype=torch.long))
    assert m(points).equal(before)
