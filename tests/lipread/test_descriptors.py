"""The kernels behind the descriptors, against SciPy and torch."""

import numpy as np
import pytest
import torch
from scipy.special import expit
from torch.testing import assert_close

from lipread.features import cells
from lipread.features.views import make_views
from tracking.warping import warped

SIZES = [(36, 48), (5, 7), (21, 35)]


def weights(random, size, count):
    shapes = (count[0], size[0]), (size[1], count[1])
    return tuple((random.random(shape) / max(shape)).astype(np.float32) for shape in shapes)


def filtered(pair, pictures):
    return pair[0].astype(float) @ pictures @ pair[1]


def padded(pictures):
    return np.pad(pictures, [(0, 0), (1, 1), (1, 1)], "edge")


def slopes(pictures):
    down, across = np.gradient(padded(pictures), axis=(1, 2))
    return 2 * across[:, 1:-1, 1:-1], 2 * down[:, 1:-1, 1:-1]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("kernel", ["brighter", "edges", "lines", "slope_products"])
def test_a_kernel_averages_its_maps_over_the_cells(kernel, size):
    random = np.random.default_rng(0)
    pictures, greys = (random.normal(size=s).astype(np.float32) for s in ((4, *size), (4, 3)))
    grid, grain, shading = (weights(random, size, count) for count in ((8, 3), size, size))
    if kernel == "brighter":
        arguments = [greys]
        maps = [expit(cells.SHARPNESS * (pictures - grey[:, None, None])) for grey in greys.T]
    elif kernel == "edges":
        arguments, (x, y), angles = [], slopes(pictures), np.arange(8) * np.pi / 4
        parts = [np.sin(angle) * x + np.cos(angle) * y for angle in angles]
        maps = [part.clip(0) ** 2 / (np.hypot(x, y) + 1e-3) for part in parts]
    elif kernel == "lines":
        arguments, smooth = [grain], padded(filtered(grain, pictures))
        bends = np.diff(smooth, 2, 1)[:, :, 1:-1], np.diff(smooth, 2, 2)[:, 1:-1]
        maps = [(sign * bend).clip(0) for bend in bends for sign in (1, -1)]
    else:
        arguments, texture = (
            [grain, shading],
            filtered(grain, pictures) - filtered(shading, pictures),
        )
        (x, y), t = slopes((texture[1:] + texture[:-1]) / 2), np.diff(texture, axis=0)
        maps = [x * x, x * y, y * y, x * t, y * t]
    expected = filtered(grid, np.stack(maps, 1))
    out = np.empty((4, *expected.shape[1:]), np.float32)
    getattr(cells, kernel)(pictures, *arguments, grid, out)
    np.testing.assert_allclose(out[-len(expected) :], expected, atol=2e-5 * abs(expected).max())


@pytest.mark.parametrize("size", SIZES)
def test_views_are_relit_and_warped_pictures(size):
    pictures, gammas = 0.01 + torch.rand(3, *size), torch.tensor([1.0, 0.7, 1.3, 1.1])
    maps = torch.eye(2, 3) + torch.tensor([0, 0.1, 0.3, 2])[:, None, None] * torch.randn(4, 2, 3)
    out = torch.empty(4, 3, *size)
    make_views(pictures.log().numpy(), gammas.numpy(), maps.numpy(), out.numpy())
    assert_close(out, warped(pictures ** gammas[:, None, None, None], maps), rtol=0, atol=1e-4)
    assert_close(out[0], pictures)
