"""Fitted manifolds that many tests read, and none changes."""

from functools import cache

import torch

from manifold import Manifold, shapes

SHAPES = {
    "circle": lambda: shapes.sphere(300, 1),
    "sphere": lambda: shapes.sphere(800),
    "roll": lambda: shapes.swiss_roll(1200),
    "noisy": lambda: shapes.embed(shapes.sphere(1500, 3), 12, 0.01),
    "rings": lambda: torch.cat([shapes.sphere(150, 1), shapes.sphere(150, 1) + 3]),
}


@cache
def fitted(shape, **settings):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return Manifold(**settings).fit(SHAPES[shape]().double())


def at_angles(degrees):
    """Points of the unit circle."""
    radians = torch.as_tensor(degrees, dtype=torch.float64).deg2rad()
    return torch.stack([radians.cos(), radians.sin()], -1)


def assert_near(actual, expected, tolerance):
    expected = torch.as_tensor(expected, dtype=torch.float64).to(actual).expand_as(actual)
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=0)
