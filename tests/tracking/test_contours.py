import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from manifold import Manifold
from tracking import contour_error, height_of
from tracking.contours import constrain, corners_of, mirror, normalise, normals, place, resample


def ellipse(height=0.25, points=40):
    """From (0, 0) over the top, which is at negative y, to (1, 0) and back."""
    angle = torch.arange(points, dtype=torch.float64) * 2 * torch.pi / points
    return torch.stack([(1 - angle.cos()) / 2, -height * angle.sin()], dim=-1)


@given(st.floats(-3, 3), st.floats(0.1, 500), st.floats(-1000, 1000))
def test_normalising_undoes_any_turn_scale_and_shift(angle, scale, shift):
    turn = torch.tensor([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    seen = scale * ellipse() @ turn + shift
    torch.testing.assert_close(normalise(seen, corners_of(seen)), ellipse())
    torch.testing.assert_close(place(ellipse(), corners_of(seen)), seen)


def test_resampling_spaces_points_evenly_and_keeps_the_corners():
    uneven = torch.tensor([[0, 0], [0.3, -0.4], [3, -4], [6, 0], [5.9, 0], [1, 0.0]])
    even = resample(uneven)
    torch.testing.assert_close(even[[0, 10, 20]], uneven[[0, 2, 3]])
    gaps = (even.roll(-1, 0) - even).norm(dim=-1)
    torch.testing.assert_close(gaps, torch.tensor([0.5] * 20 + [0.3] * 20))
    assert resample(torch.ones(20, 2)).eq(1).all()


def test_a_mirror_moves_a_bump_to_the_other_side_of_the_same_lip():
    bumped, expected = ellipse().repeat(2, 1), ellipse().repeat(2, 1)
    bumped[[3, 65], 1] += 0.1
    expected[[17, 75], 1] += 0.1
    torch.testing.assert_close(mirror(bumped), expected)


def test_the_normals_of_a_circle_point_away_from_its_centre():
    circle = ellipse(0.5)
    torch.testing.assert_close(normals(circle), 2 * (circle - circle.mean(0)))


def test_the_constraint_removes_a_spike_and_keeps_place_and_opening():
    shapes = torch.stack([ellipse(height) for height in np.linspace(0.1, 0.4, 60)])
    manifold = Manifold(dim=1, patches=2, curved=False).fit(shapes.flatten(1))
    corners = torch.tensor([[10, 20], [50, 30]], dtype=torch.float64)
    spiked = ellipse(0.3)
    spiked[5, 0] += 0.2
    legal = constrain(place(spiked, corners), manifold)
    torch.testing.assert_close(legal, place(ellipse(0.3), corners), atol=1e-3, rtol=0)


def test_error_and_height_have_their_closed_forms_on_circles():
    circle = 10 * ellipse(0.5, 400)
    larger = 1.2 * (circle - circle.mean(0)) + circle.mean(0)
    assert contour_error(larger, circle) == pytest.approx(0.1, abs=1e-4)
    assert height_of(larger) == pytest.approx(12)


def test_half_a_contour_does_not_score_well():
    upper_lip_twice = ellipse() * torch.tensor([1, 0]) - ellipse().abs() * torch.tensor([0, 1])
    assert contour_error(upper_lip_twice, ellipse()) > 0.05
