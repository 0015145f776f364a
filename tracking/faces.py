"""Faces, from the cascade that comes with scikit-image."""

from functools import cache
from typing import Any

import cv2
import numpy as np

_WINDOW = 24  # the cascade's own size, in pixels
_MOUTH = np.array([[0.365, 0.81], [0.635, 0.81]])  # its corners, in a face's box


def mouths_of_faces(image: np.ndarray, smallest: float, tilt: float = 0) -> np.ndarray:
    """Where each face's mouth should be, as (faces, 2, 2) corners, the largest face first.

    `smallest` is the least size of face to look for, as a share of the image's shorter side.
    `tilt` looks for heads that lean by about that many degrees.
    """
    scale = min(_WINDOW / (smallest * min(image.shape)), 1)
    columns, rows = (max(round(scale * side), 1) for side in image.shape[::-1])
    if min(columns, rows) <= _WINDOW:
        return np.empty((0, 2, 2), np.float32)
    small = cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA)
    turn = cv2.getRotationMatrix2D((columns / 2, rows / 2), tilt, 1)
    small = cv2.warpAffine(small, turn, (columns, rows), borderMode=cv2.BORDER_REPLICATE)
    faces = _cascade().detect_multi_scale(
        small, 1.25, 1, (_WINDOW, _WINDOW), (min(small.shape),) * 2, min_neighbor_number=2
    )
    faces.sort(key=lambda face: -face["width"])
    corners = np.reshape([(f["c"], f["r"]) + f["width"] * _MOUTH for f in faces], (-1, 2, 2))
    return ((corners - turn[:, 2]) @ turn[:, :2] / scale).astype(np.float32)


@cache
def _cascade() -> Any:
    from skimage import data, feature  # slow to import, so not until a face is looked for

    return feature.Cascade(data.lbp_frontal_face_cascade_filename())
