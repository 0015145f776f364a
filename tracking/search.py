"""Find mouths in a whole frame, with or without a face around them."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from tracking.contours import POINTS, corners_of, place, width_of
from tracking.faces import FACE_WIDTH, mouths_of_faces
from tracking.model import LipModel
from tracking.views import checked, grey

CERTAIN = 0.9  # a confidence that eyes, brows and other lookalikes seldom reach
LARGE_FACE, _SMALL_FACE = 0.2, 0.07  # as shares of the frame's shorter side
_TILTS = (-25, 25, -55, 55, -90, 90, 180)  # degrees
_NARROWEST = 10  # pixels
_FINALISTS = 4
_UNDER_A_NOSE = 0.15  # the confidence that a large, upright face around a mouth is worth
_TURNED = 0.8  # the least confidence in a turned face: so many tilts give lookalikes more chances
_MID_FACE = torch.tensor([[0.5, -1.15]])  # in the mouth's unit coordinates


class _Candidate(NamedTuple):
    corners: Tensor
    confidence: float
    size: float  # the mean of its width, which a smile changes, and the rougher one of its guess


def find_mouths(
    model: LipModel, image: np.ndarray, least: float = 0.7, thorough: bool = True
) -> Float[Tensor, "mouths 2 2"]:
    """The corners of each mouth in a grey or RGB image, the largest face's first.

    Guesses come from the cheapest source first, and count only if the network confirms them
    with at `least` that confidence. Unless `thorough`, the search ends early if there is neither
    a large upright face nor a close-up. The first corner is on the left once the face is upright.
    """
    image = grey(checked(image))
    found = _confirmed(model, image, mouths_of_faces(image, LARGE_FACE), least - _UNDER_A_NOSE)
    bare = [] if found else _confirmed(model, image, _likeliest_close_up(model, image), least)
    if found or bare or thorough:
        # A face that is turned may be the larger one, or the true owner of a lookalike.
        found += _confirmed(model, image, _turned_faces(image, found + bare), max(least, _TURNED))
        found += [mouth for mouth in bare if all(mouth.confidence > f.confidence for f in found)]
        found = found or _confirmed(model, image, mouths_of_faces(image, _SMALL_FACE), least)
    return _one_for_each_face(found)


def plausible(
    corners: Float[Tensor, "batch 2 2"], guesses: Float[Tensor, "batch 2 2"], sizes: Tensor
) -> Bool[Tensor, " batch"]:
    """Whether each mouth is in its image, large enough to see, and within 45° of its guess.

    `sizes` holds the images' widths and heights.
    """
    centre, width = corners.mean(1), width_of(corners)
    inside = ((centre >= 0) & (centre < sizes)).all(-1)
    level = torch.cosine_similarity(corners.diff(dim=1), guesses.diff(dim=1), dim=-1)[:, 0] > 0.7
    return inside & level & (width > _NARROWEST) & (width < 1.3 * sizes[..., 0])


def _confirmed(
    model: LipModel, image: np.ndarray, places: np.ndarray, least: float
) -> list[_Candidate]:
    if not len(places):
        return []
    guesses = torch.from_numpy(places)
    lips, confidence = model.settle([image] * len(guesses), guesses)
    corners = corners_of(lips[:, :POINTS])
    kept = (confidence >= least) & plausible(corners, guesses, torch.tensor(image.shape[::-1]))
    sizes = (width_of(guesses) + width_of(corners))[kept] / 2
    return list(map(_Candidate, corners[kept], confidence[kept].tolist(), sizes.tolist()))


def _turned_faces(image: np.ndarray, found: list[_Candidate]) -> np.ndarray:
    """Guesses from faces at all tilts that are larger than any certain one, and fit beside it."""
    size = 0.0
    if certain := [each for each in found if each.confidence >= CERTAIN]:
        largest = max(certain, key=lambda each: each.size)
        size, middle = largest.size * FACE_WIDTH, place(_MID_FACE, largest.corners)[0].numpy()
        if max(*middle, *(image.shape[::-1] - middle)) < 1.5 * size:
            return np.empty((0, 2, 2))
    smallest = max(size / min(image.shape), LARGE_FACE)
    return np.concatenate([mouths_of_faces(image, smallest, tilt) for tilt in _TILTS])


def _one_for_each_face(found: list[_Candidate]) -> Tensor:
    """Where faces overlap, the most confident mouth is kept."""
    kept: list[_Candidate] = []
    for new in sorted(found, key=lambda each: -each.confidence):
        if all(_apart(new, old) for old in kept):
            kept.append(new)
    kept.sort(key=lambda each: -each.size)
    return torch.stack([each.corners for each in kept]) if kept else torch.empty(0, 2, 2)


def _apart(first: _Candidate, second: _Candidate) -> bool:
    distance = place(_MID_FACE, first.corners).dist(place(_MID_FACE, second.corners))
    return float(distance) > max(first.size, second.size) * FACE_WIDTH / 2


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


def _likeliest_close_up(model: LipModel, image: np.ndarray) -> np.ndarray:
    """The one guess that ends with the most confidence, if it is about upright."""
    guesses = _close_ups(*image.shape)
    for keep in (_FINALISTS, 1):
        lips, confidence = model.step([image] * len(guesses), guesses)
        guesses = corners_of(lips[confidence.argsort(descending=True)[:keep], :POINTS])
    return guesses[guesses[:, 1, 0] - guesses[:, 0, 0] > 0.7 * width_of(guesses)].numpy()
