import numpy as np
import pytest

from lipread.synthetic import render_clip
from tracking import Track, features
from tracking.views import View


def true_track(outer, inner):
    return Track(np.arange(len(outer)) / 30, outer, inner, np.ones(len(outer)), 1)


@pytest.mark.parametrize("width", [12, 48, 160])
def test_a_view_shows_each_point_where_it_says_that_it_does(width):
    view = View(columns=24, rows=16, span=1.5)
    left, along = np.array([200, 210]), width * np.array([0.8, 0.6])
    rows, columns = np.mgrid[:512, :512].astype(np.float32)
    seen = view.cut(np.dstack([columns, rows]), np.array([left, left + along]))
    unit = (seen - left) @ np.array([along, [-along[1], along[0]]]).T / width**2
    expected = np.dstack(np.meshgrid(np.arange(24), np.arange(16)))
    np.testing.assert_allclose(view.pixels(unit), expected, atol=0.05)


def test_the_grey_matrix_averages_its_windows_where_sampling_would_alias():
    noise = np.random.default_rng(0).integers(256, size=(400, 400), dtype=np.uint8)
    matrix = features.GREY_MATRIX.cut(noise, np.array([[120, 200], [280, 200]]))
    assert matrix.shape == (16, 24)
    assert matrix.std() == pytest.approx(noise.std() / 10, rel=0.25)  # windows of 10 by 10


def test_shapes_ignore_the_camera_and_the_scale_does_not():
    clip = render_clip(0, 0, "one", 0)
    near, far = true_track(3 * clip.outer + 7, 3 * clip.inner + 7), true_track(*clip[2:])
    np.testing.assert_allclose(features.unit_shapes(near), features.unit_shapes(far), atol=1e-5)
    np.testing.assert_allclose(features.scales(near), 3 * features.scales(far), rtol=1e-5)


def test_profiles_run_outward_across_the_contours():
    angle = np.arange(40) * np.pi / 20
    circle = -np.stack([np.cos(angle), np.sin(angle)], axis=-1)[None].astype(np.float32)
    track = true_track(100 + 50 * circle, 100 + 30 * circle)
    radius = np.hypot(*(np.mgrid[:200, :200] - 100)).round().astype(np.uint8)
    found = features.grey_profiles(
        radius, features.corners(track)[0], features.unit_shapes(track)[0]
    )
    expected = np.repeat([50, 30], 40)[:, None] + np.linspace(-12, 12, 9)
    np.testing.assert_allclose(found, expected, atol=1.2)
