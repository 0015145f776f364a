"""Labelled frames, reduced to the small patches that training needs."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch

from tracking.contours import corners_of, normalise, place, resample
from tracking.views import View, grey

# Wide enough to hold the network's view when that is well off target.
PATCH = View(columns=108, rows=108, span=3.0)


class Examples(NamedTuple):
    """What one speaker contributes."""

    mouths: np.ndarray  # (n, rows, columns, 3): RGB pictures of `PATCH`
    lips: np.ndarray  # (n, 80, 2): the outer contour and then the inner, as unit shapes
    others: np.ndarray  # (m, rows, columns): grey pictures of anything but the mouth

    @classmethod
    def join(cls, parts: Iterable["Examples"]) -> "Examples":
        return cls(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def collect_examples(
    images: Iterable[np.ndarray], outer: np.ndarray, inner: np.ndarray, rng: np.random.Generator
) -> Examples:
    """Cut examples from a clip's RGB frames. Contours are (frames, any even number, 2)."""
    contours = [resample(torch.tensor(points, dtype=torch.float32)) for points in (outer, inner)]
    corners = corners_of(contours[0])
    mouths, others = [], []
    for image, mouth in zip(images, corners, strict=True):
        mouths.append(PATCH.cut(image, mouth.numpy()))
        elsewhere = place(_away_from_the_mouth(rng), mouth).numpy()
        others.append(grey(PATCH.cut(image, elsewhere)))
    lips = normalise(torch.cat(contours, dim=1), corners)
    return Examples(np.array(mouths), lips.numpy(), np.array(others))


def _away_from_the_mouth(rng: np.random.Generator) -> torch.Tensor:
    """The corners of a false mouth, in unit coordinates. Eyes are the likeliest to deceive."""
    width, kind = rng.uniform(0.5, 1.3), rng.uniform()
    if kind < 0.3:  # an eye or a brow
        centre = rng.normal([rng.choice([-0.65, 0.65]), -1.5], 0.15)
    elif kind < 0.5:  # the nose or the chin
        centre, width = rng.normal([0, rng.choice([-0.85, 1.1])], 0.1), rng.uniform(0.5, 0.9)
    elif kind < 0.6:  # the whole head
        centre, width = rng.normal([0, -1.5], 0.7), rng.uniform(3, 6)
    else:
        angle, width = rng.uniform(0, 2 * np.pi), rng.uniform(0.6, 2)
        centre = (width + rng.uniform(0.3, 2)) * np.array([np.cos(angle), np.sin(angle)])
    return torch.tensor(centre + np.array([[0.5 - width / 2, 0], [0.5 + width / 2, 0]])).float()
