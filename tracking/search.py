"""Find mouths in a whole frame, with or without a face around them."""

from collections.abc import Iterator

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from tracking.contours import POINTS, corners_of, width_of
from tracking.faces import mouths_of_faces
from tracking.model import LipModel
from tracking.views import checked, grey

_NARROWEST = 10  # pixels
_STEEPEST = 0.7  # the sine of the greatest tilt
_FINALISTS = 4
_UNDER_A_NOSE = 0.15  # the confidence that a large, upright face around a mouth is worth


def find_mouths(
    model: LipModel, image: np.ndarray, least: float = 0.7
) -> Float[Tensor, "mouths 2 2"]:
    """The corners of each mouth in a grey or RGB image, the largest face's first.

    Guesses come from the cheapest source first, and count only if the network confirms them
    with at `least` that confidence.
    """
    image = grey(checked(image))
    for guesses, allowance in _guesses(model, image):
        if len(guesses):
            lips, confidence = model.settle([image] * len(guesses), guesses)
            corners = corners_of(lips[:, :POINTS])
            found = corners[(confidence >= least - allowance) & plausible(corners, image)]
            if len(found):
                return _distinct(found)
    return torch.empty(0, 2, 2)


def plausible(corners: Float[Tensor, "batch 2 2"], image: np.ndarray) -> Tensor:
    """Whether each mouth is in the image, large enough to see, and about upright."""
    centre, width = corners.mean(1), width_of(corners)
    inside = ((centre >= 0) & (centre < torch.tensor(image.shape[1::-1]))).all(-1)
    upright = corners[:, 1, 0] - corners[:, 0, 0] > _STEEPEST * width
    return inside & upright & (width > _NARROWEST) & (width < 1.3 * image.shape[1])


def _guesses(model: LipModel, image: np.ndarray) -> Iterator[tuple[Tensor, float]]:
    yield torch.from_numpy(mouths_of_faces(image, smallest=0.2)), _UNDER_A_NOSE
    yield _most_like_a_mouth(model, image, _close_ups(*image.shape)), 0
    leaning = [mouths_of_faces(image, smallest=0.2, tilt=tilt) for tilt in (-25, 25)]
    yield torch.from_numpy(np.concatenate(leaning)), 0
    yield torch.from_numpy(mouths_of_faces(image, smallest=0.07)), 0


def _close_ups(rows: int, columns: int) -> Tensor:
    """Corners all over a frame, for a mouth that takes up a good part of it."""
    guesses = []
    for width in min(columns, 2 * rows) * np.array([0.75, 0.5, 0.33, 0.22]):
        for x in _spread(columns - width, spacing=0.55 * width):
            for y in _spread(rows - 0.5 * width, spacing=0.45 * width):
                guesses.append([[x, y + 0.2 * width], [x + width, y + 0.2 * width]])
    return torch.tensor(guesses, dtype=torch.float32)


def _spread(length: float, spacing: float) -> np.ndarray:
    count = min(max(round(length / spacing), 1), 12)
    return (np.arange(count) + 0.5) * length / count


def _most_like_a_mouth(model: LipModel, image: np.ndarray, guesses: Tensor) -> Tensor:
    """The one guess that ends with the most confidence."""
    for keep in (_FINALISTS, 1):
        lips, confidence = model.step([image] * len(guesses), guesses)
        guesses = corners_of(lips[confidence.argsort(descending=True)[:keep], :POINTS])
    return guesses


def _distinct(corners: Tensor) -> Tensor:
    """Drop each mouth that an earlier one overlaps."""
    overlap = torch.cdist(corners.mean(1), corners.mean(1)) < 1.5 * width_of(corners)
    return corners[~overlap.tril(-1).any(1)]
