"""Whether there are lips near a guess, and whether a face is around them.

Faces are the three points of `tracking.faces`, in pixels, one for each image.
"""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from tracking.contours import POINTS, corners_of, width_of
from tracking.faces import Faces, mouth_of, size_of
from tracking.model import LipModel, Lips

SURE = 0.5
_NARROWEST = 8  # pixels
_AGREEMENT = 0.4  # of a face's size: how far apart the two networks may put a corner of its mouth
_CHECKED = 5  # one in so many consecutive frames has its face checked, while the lips stay put

Confidence = Float[Tensor, " batch"]


def see_lips(
    model: LipModel, images: Sequence[np.ndarray], guesses: Faces
) -> tuple[Lips, Faces, Confidence]:
    """The lips, the guessed faces moved onto them, and the confidence in the lips alone."""
    lips, confidence = model.settle(images, guesses[:, :2])
    corners = corners_of(lips[:, :POINTS])
    eyes = guesses[:, 2] + corners.mean(1) - mouth_of(guesses)
    sizes = torch.tensor([image.shape[1::-1] for image in images])
    plausible = _plausible(corners, guesses[:, :2], sizes)
    return lips, torch.cat([corners, eyes[:, None]], dim=1), confidence * plausible


def see_faces(
    model: LipModel, images: Sequence[np.ndarray], faces: Faces
) -> tuple[Faces, Confidence]:
    """The faces with their eyes corrected, and the confidence that each has its mouth there."""
    found, confidence = model.finder.refine(images, faces)
    agreed = (found - faces)[:, :2].norm(dim=-1).amax(-1) < _AGREEMENT * size_of(found)
    return torch.cat([faces[:, :2], found[:, 2:]], dim=1), confidence * agreed


def see_faces_in_sequence(
    model: LipModel, images: Sequence[np.ndarray], faces: Faces
) -> tuple[Faces, Confidence]:
    """As `see_faces`, but faster: a frame vouches for the few before it with the same mouth."""
    faces, confidence, frames = faces.clone(), torch.zeros(len(faces)), torch.arange(len(faces))

    def check(chosen: Tensor) -> None:
        if len(chosen):
            pictures = [images[frame] for frame in chosen.tolist()]
            faces[chosen], confidence[chosen] = see_faces(model, pictures, faces[chosen])

    witness = frames + (len(frames) - 1 - frames) % _CHECKED
    check(witness.unique())
    moved = (faces - faces[witness])[:, :2].norm(dim=-1).amax(-1) / size_of(faces[witness])
    vouched = (confidence[witness] >= SURE) & (moved < _AGREEMENT / 2)
    faces[vouched, 2], confidence[vouched] = (
        faces[witness[vouched], 2],
        confidence[witness[vouched]],
    )
    check(frames[~vouched & (witness != frames)])
    return faces, confidence


def inside(points: Float[Tensor, "batch 2"], sizes: Tensor) -> Bool[Tensor, " batch"]:
    """Whether each point is in an image of that width and height."""
    return ((points >= 0) & (points < sizes)).all(-1)


def _plausible(corners: Tensor, guesses: Tensor, sizes: Tensor) -> Bool[Tensor, " batch"]:
    """Whether each mouth is in its image, large enough to see, and within 45° of its guess."""
    width = width_of(corners)
    level = torch.cosine_similarity(corners.diff(dim=1), guesses.diff(dim=1), dim=-1)[:, 0] > 0.7
    fits = (width > _NARROWEST) & (width < 1.3 * sizes[:, 0])
    return inside(corners.mean(1), sizes) & level & fits
