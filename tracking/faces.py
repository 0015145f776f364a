"""Faces, from the cascade that comes with scikit-image."""

from functools import cache
from typing import Any

import cv2
import numpy as np

_WINDOW = 24  # the cascade's own size, in pixels
_SMALLEST = 32  # pixels; the mouth of a smaller face is too narrow to track
_MOUTH = np.array([[0.365, 0.81], [0.635, 0.81]])  # its corners, in a face's box
FACE_WIDTH = float(1 / np.ptp(_MOUTH[:, 0]))  # in mouth widths


def mouths_of_faces(image: np.ndarray, smallest: float, tilt: float = 0) -> np.ndarray:
    """Where each face's mouth should be in a grey image, as (faces, 2, 2) corners.

    `smallest` is the least size of face to look for, as a share of the image's shorter side.
    `tilt` looks for heads that lean by about that many degrees.
    """
    scale = _WINDOW / max(smallest * min(image.shape), _SMALLEST)
    size = np.round(scale * np.array(image.shape[::-1])).astype(int)
    if size.min() <= _WINDOW:
        return np.empty((0, 2, 2), np.float32)
    small = cv2.resize(image, size.tolist(), interpolation=cv2.INTER_AREA)
    turn = cv2.getRotationMatrix2D((size / 2).tolist(), tilt, 1)
    canvas = np.round(abs(turn[:, :2]) @ size).astype(int)  # that holds all of the turned image
    turn[:, 2] += (canvas - size) // 2
    small = cv2.warpAffine(small, turn, canvas.tolist(), borderMode=cv2.BORDER_REPLICATE)
    faces = _cascade().detect_multi_scale(
        small, 1.25, 1, (_WINDOW, _WINDOW), (min(small.shape),) * 2, min_neighbor_number=1
    )
    corners = np.reshape([(f["c"], f["r"]) + f["width"] * _MOUTH for f in faces], (-1, 2, 2))
    return ((corners - turn[:, 2]) @ turn[:, :2] / scale).astype(np.float32)


@cache
def _cascade() -> Any:
    from skimage import data, feature  # slow to import, so not until a face is looked for

    return feature.Cascade(data.lbp_frontal_face_cascade_filename())
