"""Find mouths in a whole frame, with or without a face around them."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from tracking.contours import POINTS, corners_of, place, width_of
from tracking.faces import centre_of, size_of
from tracking.model import LipModel
from tracking.sighting import inside, see_faces, see_lips
from tracking.views import checked, grey

# The least size of face for a first search and a finer one, as shares of the frame's shorter side.
_SMALLEST_SHARES = (0.07, 0.028)
_SMALLEST = 11  # pixels, for both
_POSSIBLE = 0.25  # the confidence in a window that earns it a second look
_MOST_FACES = 24
_FINALISTS = 4
_USUAL_FACE = torch.tensor([[0, 0], [1, 0], [0.5, -1.35]])  # in its mouth's unit coordinates


def find_mouths(
    model: LipModel, image: np.ndarray, least: float = 0.7
) -> Float[Tensor, "mouths 2 2"]:
    """The corners of each mouth in a grey or RGB image, the largest face's first.

    If there is no face, a mouth that fills much of the image will do. `least` is the confidence
    that a mouth needs. The first corner is on the left once the face is upright.
    """
    faces = find_faces(model, checked(image), least)
    return (faces if len(faces) else find_close_up(model, image, least))[:, :2]


def find_faces(model: LipModel, image: np.ndarray, least: float) -> Float[Tensor, "faces 3 2"]:
    """The faces whose lips can be seen, the largest first. Small ones count only if alone."""
    for share in _SMALLEST_SHARES:
        smallest = max(share * min(image.shape[:2]), _SMALLEST)
        faces = _confirmed(model, image, *model.finder.scan(image, smallest), least)
        if len(faces) or smallest == _SMALLEST:
            break
    return faces[size_of(faces).argsort(descending=True)]


def find_close_up(model: LipModel, image: np.ndarray, least: float) -> Float[Tensor, "faces 3 2"]:
    """The likeliest large and upright mouth, if any, with a guess at where its eyes would be."""
    image = grey(image)
    guesses = _close_ups(*image.shape)
    narrowest = float(width_of(guesses).min())
    for keep in (_FINALISTS, 1):
        lips, confidence = model.step([image] * len(guesses), guesses)
        guesses = corners_of(lips[confidence.argsort(descending=True)[:keep], :POINTS])
    _, faces, confidence = see_lips(model, [image], place(_USUAL_FACE, guesses))
    across = faces[:, 1, 0] - faces[:, 0, 0]
    upright_and_large = across > 0.7 * width_of(faces[:, :2]).clamp(min=narrowest)
    return faces[upright_and_large & (confidence >= least)]


def shows_eyes(faces: Float[Tensor, "faces 3 2"], image: np.ndarray) -> bool:
    """Whether any face has its eyes in the image, which is then no close-up of a mouth."""
    return bool(inside(faces[:, 2], torch.tensor(image.shape[1::-1])).any())


def _confirmed(
    model: LipModel, image: np.ndarray, faces: Tensor, confidence: Tensor, least: float
) -> Tensor:
    """Each test costs more than the one before, and is given only the faces that passed that."""
    faces = _distinct(faces, confidence, _POSSIBLE, apart=0.5)
    if len(faces):
        faces = _distinct(*model.finder.refine([image] * len(faces), faces), _POSSIBLE, apart=0.5)
    if len(faces):
        _, faces, confidence = see_lips(model, [image] * len(faces), faces)
        faces, in_face = see_faces(model, [image] * len(faces), faces)
        faces = _distinct(faces, torch.minimum(confidence, in_face), least, apart=1.2)
    return faces


def _distinct(faces: Tensor, confidence: Tensor, least: float, apart: float) -> Tensor:
    """The likeliest faces, without any that is within `apart` times its size of a likelier one."""
    faces = faces[confidence.argsort(descending=True)[: int((confidence >= least).sum())]]
    kept: list[Tensor] = []
    while len(faces) and len(kept) < _MOST_FACES:
        kept.append(best := faces[0])
        distances = (centre_of(faces) - centre_of(best)).norm(dim=-1)
        faces = faces[distances > apart * size_of(faces).clamp(min=size_of(best))]
    return torch.stack(kept) if kept else faces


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
