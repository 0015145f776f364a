import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.manifolds import assert_near, at_angles, fitted

from manifold import Manifold
from manifold.shapes import bars, embed, sphere

METHODS = ["free_fall", "walk", "snake"]
every_method = pytest.mark.parametrize("method", METHODS)
EVEN = torch.linspace(0, 1, 21, dtype=torch.float64)


@given(st.floats(0, 360), st.floats(-170, 170), st.floats(0, 1), st.sampled_from(METHODS[1:]))
def test_walk_and_snake_go_that_fraction_of_the_arc(start, turn, fraction, method):
    point = fitted("circle").interpolate(*at_angles([start, start + turn]), fraction, method=method)
    assert_near(point, at_angles(start + fraction * turn), 0.01)


def test_free_fall_projects_the_line():
    m, (a, b) = fitted("circle"), at_angles([0, 100])
    line = a.lerp(b, EVEN[:, None])
    fallen = m.interpolate(a, b, EVEN, method="free_fall")
    assert_near(fallen, line / line.norm(dim=1, keepdim=True), 5e-3)


@every_method
def test_the_middle_of_a_great_circle(method):
    a = sphere(40).double()
    b = torch.nn.functional.normalize(a + 0.9 * sphere(40), dim=1)
    middle = fitted("sphere").interpolate(a, b, method=method)
    assert_near(middle, torch.nn.functional.normalize(a + b, dim=1), 0.02)


@every_method
@pytest.mark.parametrize("settings", [{}, {"patches": 4}, {"patches": 16, "curved": False}])
def test_opposite_points_of_a_circle_are_joined_on_it(method, settings):
    a = at_angles(torch.arange(0, 360, 45))
    path = fitted("circle", **settings).interpolate(a, -a, EVEN, method=method)
    assert_near(path.norm(dim=2), 1, 0.06)
    assert_near(path.diff(dim=1).norm(dim=2), torch.pi / 20, 0.06)


@every_method
def test_a_path_follows_the_roll_and_does_not_leap_its_folds(method):
    def on_roll(turn):
        return torch.stack([turn * turn.cos(), torch.full_like(turn, 10), turn * turn.sin()], -1)

    first, last = 6, 6 + 2 * torch.pi
    path = fitted("roll").interpolate(*on_roll(torch.tensor([first, last])), EVEN, method=method)
    turns = (first**2 + EVEN * (last**2 - first**2)).sqrt()  # arc length is nearly turn² / 2
    assert_near(path[:, ::2], on_roll(turns)[:, ::2], 1)


@every_method
def test_separate_clusters_are_refused_or_joined_by_the_line(method):
    m, a = fitted("rings"), at_angles([0, 0])
    b = torch.stack([at_angles(90), at_angles(90) + 3])
    with pytest.raises(ValueError, match=r"no path on the manifold joins the pair \[1\]"):
        m.interpolate(a, b, method=method)
    middle = m.interpolate(a, b, method=method, strict=False)
    assert_near(middle, torch.stack([at_angles(45), (a[1] + b[1]) / 2]), 0.01)


def test_one_plane_does_not_bridge_clusters_that_happen_to_lie_on_it():
    blobs = torch.cat([torch.randn(200, 2), torch.randn(200, 2) + 30])
    points = embed(blobs, 5, noise=0.002)
    with pytest.raises(ValueError, match="no path"):
        Manifold().fit(points).interpolate(points[0], points[-1])


@every_method
def test_ends_off_the_surface_come_back_and_near_ones_get_the_line(method):
    m = fitted("noisy", patches=16, curved=False)
    a, b = m.sample(60).add(0.1 * torch.randn(60, 12)).chunk(2)
    assert_near(m.interpolate(a, b, [0, 1], method=method), torch.stack([a, b], 1), 1e-9)
    assert_near(m.interpolate(a, a, method=method), a, 1e-9)
    near = a + 1e-2 * torch.randn_like(a)
    assert_near(m.interpolate(a, near, method=method), (a + near) / 2, 1e-4)


@every_method
def test_a_pair_gets_the_same_answer_alone(method):
    m = fitted("roll")
    a, b = m.sample(12).chunk(2)
    alone = [m.interpolate(*pair, 0.3, method=method) for pair in zip(a, b, strict=True)]
    assert_near(m.interpolate(a, b, 0.3, method=method), torch.stack(alone), 1e-6)


@every_method
def test_gradients_match_finite_differences(method):
    def middle(ends):
        return fitted("circle", patches=8).interpolate(*ends, 0.4, method=method)

    ends = (1.05 * at_angles([10, 80])).requires_grad_()
    assert torch.autograd.gradcheck(middle, ends, atol=1e-4)
    same = at_angles([10, 10]).requires_grad_()
    assert torch.autograd.grad(middle(same).sum(), same)[0].isfinite().all()


@pytest.mark.parametrize("width", [1, 2])
def test_bars_45_degrees_apart_have_a_quarter_of_the_lines_error(width):
    m = Manifold(patches=16).fit(bars(torch.arange(256) * 180 / 256, width))
    a, truth, b = bars(180 * torch.rand(40) + torch.tensor([[0], [22.5], [45]]), width)
    for method in METHODS:
        error = (m.interpolate(a, b, method=method) - truth).square().mean()
        assert error < ((a + b) / 2 - truth).square().mean() / 4


def test_the_snake_descends_to_a_stationary_point_of_its_energy():
    m, stiffness = fitted("circle"), 2.0
    steps = m.snake(*at_angles([0, 130]), nodes=9, iterations=150, stiffness=stiffness)
    steps.requires_grad_()
    bending = steps.diff(n=2, dim=1).square().sum((1, 2))
    energy = stiffness * bending + (steps.norm(dim=2) - 1).square().sum(1)
    assert (energy.diff() < 1e-6).all()
    slopes = torch.autograd.grad(energy.sum(), steps)[0][:, 1:-1].norm(dim=(1, 2))
    assert slopes[-1] < 0.005 * slopes[0]
    assert_near(steps[:, [0, -1]], at_angles([0, 130]), 1e-12)


@pytest.mark.parametrize("epoch", [0, 1.7e9])
def test_resampling_sequences_at_uneven_times(epoch):
    times = torch.tensor([0, 0.04, 0.12, 0.16, 0.2], dtype=torch.float64)
    new_times = torch.arange(-2, 23, dtype=torch.float64) / 100
    speeds = torch.tensor([[500], [-900]])
    frames = fitted("circle").resample(at_angles(speeds * times), epoch + times, epoch + new_times)
    assert_near(frames, at_angles(speeds * new_times.clamp(0, 0.2)), 5e-3)


def test_resampling_holds_a_single_frame():
    frame = 1.3 * at_angles([20])
    assert_near(fitted("circle").resample(frame, torch.zeros(1), torch.arange(3)), frame, 1e-12)


def test_resampling_refusals():
    m, frames, times = fitted("rings"), at_angles([0, 20, 40]), torch.arange(3)
    with pytest.raises(ValueError, match="do not at frame 2"):
        m.resample(frames, torch.tensor([0, 1, 1]), times)
    with pytest.raises(ValueError, match="new_times"):
        m.resample(frames, times, torch.tensor([torch.nan]))
    frames[2] += 3
    with pytest.raises(ValueError, match=r"gap after frame \[1\]"):
        m.resample(frames, times, times / 2 + 0.25)
    frames[1, 0] = torch.nan
    with pytest.raises(ValueError, match=r"frames\[1, 0\] is nan"):
        m.resample(frames, times, times)


def test_prediction_keeps_to_the_curve_and_the_pace():
    turns = torch.tensor([[5], [-40], [100], [0]])
    before, now, *ahead = at_angles(30 + turns * torch.arange(5)).unbind(1)
    assert_near(fitted("circle").predict(before, now, steps=3), torch.stack(ahead, 1), 0.03)


def test_prediction_follows_a_great_circle():
    before = sphere(30).double()
    now = torch.nn.functional.normalize(before + 0.4 * sphere(30), dim=1)
    mirrored = 2 * (before * now).sum(1, keepdim=True) * now - before
    assert_near(fitted("sphere").predict(before, now)[:, 0], mirrored, 0.01)


def test_refusals():
    m, (a, b) = fitted("circle"), at_angles([0, 90])
    for call, message in [
        (lambda: m.interpolate(a, b, 1.5), "from 0 to 1"),
        (lambda: m.interpolate(a, b, torch.nan), "from 0 to 1"),
        (lambda: m.interpolate(a, b, method="cubic"), "one of free_fall, walk, snake"),
        (lambda: m.interpolate(a.expand(2, 2), b.expand(3, 2)), "do not broadcast"),
        (lambda: m.interpolate(a, b / 0), r"end\[0\] is inf"),
        (lambda: m.predict(a, b, 0), "steps must be"),
        (lambda: m.snake(a, b, nodes=2), "nodes must be"),
        (lambda: m.snake(a, b, stiffness=-1), "stiffness must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
