"""What recognisers measure in a tracked frame, before any principal components are taken."""

import cv2
import numpy as np
import torch

from tracking.contours import corners_of, normalise, normals, width_of
from tracking.tracker import Track
from tracking.views import View, grey

GREY_MATRIX = View(columns=24, rows=16, span=1.5)
"""Bregler and Omohundro, section 4.2: window averages, placed and sized by each frame's contour."""

_SURROUNDINGS = View(columns=72, rows=72, span=1.8)
_PROFILE = np.linspace(-0.12, 0.12, 9, dtype=np.float32)  # along a normal, in mouth widths


def corners(track: Track) -> np.ndarray:
    """The corners of the mouth, (frames, 2, 2), for `View.cut`."""
    return corners_of(torch.from_numpy(track.outer)).numpy()


def unit_shapes(track: Track) -> np.ndarray:
    """Both contours, (frames, 80, 2): anchored at the left corner, level and of unit width."""
    outer, inner = torch.from_numpy(track.outer), torch.from_numpy(track.inner)
    return normalise(torch.cat([outer, inner], dim=1), corners_of(outer)).numpy()


def scales(track: Track) -> np.ndarray:
    """The distance between the corners, (frames,), in pixels."""
    return width_of(torch.from_numpy(track.outer)).numpy()


def grey_profiles(image: np.ndarray, corners: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Grey levels across the contours, (80, 9), from inside to outside (Luettin and others).

    `corners` and `shape` are one frame's, from `corners` and `unit_shapes`.
    """
    outward = normals(torch.from_numpy(shape).view(2, -1, 2)).flatten(0, 1).numpy()
    probes = _SURROUNDINGS.pixels(shape[:, None] + _PROFILE[:, None] * outward[:, None])
    x, y = np.moveaxis(probes.astype(np.float32), -1, 0)
    picture = grey(_SURROUNDINGS.cut(image, corners))
    return cv2.remap(picture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
