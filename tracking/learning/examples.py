"""Labelled frames, reduced to the small pictures that training needs."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from scipy.interpolate import griddata
from scipy.spatial import KDTree

from tracking.contours import corners_of, normalise, place, resample, width_of
from tracking.views import View, grey

HEAD = View(columns=184, rows=200, span=4.3, drop=-0.5)
# Wide enough to hold the lip network's view when that is well off target.
LIP_PATCH = View(columns=108, rows=108, span=3.0)
MESH_SIZES = (468, 478)  # points of MediaPipe Face Mesh, without and with the irises
MESH_CORNERS, _EYE_CORNERS = [61, 291], [33, 133, 362, 263]  # of the mouth and the eyes, in it
_DEPTH = View(columns=46, rows=50, span=HEAD.span, drop=HEAD.drop)  # depth needs less detail


class Relief(NamedTuple):
    """What a mesh tells of a face, in the mouth's unit coordinates."""

    depth: np.ndarray  # a coarse picture of `HEAD`; nearer is smaller
    outline: np.ndarray  # (points, 2)
    eyes: np.ndarray  # (2,): the point between them


class Example(NamedTuple):
    """One labelled frame or photograph."""

    head: np.ndarray  # an RGB picture of `HEAD`
    lips: np.ndarray  # (80, 2): the outer contour and then the inner, as a unit shape
    elsewhere: np.ndarray  # a grey `LIP_PATCH` of some other part of the frame
    relief: Relief | None
    rendered: bool = False


def make_example(
    image: np.ndarray,
    outer: np.ndarray,
    inner: np.ndarray,
    rng: np.random.Generator,
    mesh: np.ndarray | None = None,
) -> Example:
    """From an RGB image, contours of any even number of points, and perhaps a mesh, (468, 3)."""
    contours = [resample(torch.tensor(points, dtype=torch.float32)) for points in (outer, inner)]
    corners = corners_of(contours[0])
    # A patch this small and this far from the mouth holds neither the lips nor a whole face.
    width, angle = rng.uniform(0.35, 0.9), rng.uniform(0, 2 * np.pi)
    centre = (1.7 * width + rng.uniform(0.3, 1.5)) * np.array([np.cos(angle), np.sin(angle)])
    elsewhere = place(torch.from_numpy(level_corners(centre, width)), corners)
    return Example(
        head=HEAD.cut(image, corners.numpy()),
        lips=normalise(torch.cat(contours), corners).numpy(),
        elsewhere=grey(LIP_PATCH.cut(image, elsewhere.numpy())),
        relief=None if mesh is None else _relief(torch.tensor(mesh, dtype=torch.float32), corners),
    )


def level_corners(offset: np.ndarray, width: float) -> np.ndarray:
    """In a mouth's unit coordinates, the corners of another that is `offset` from it."""
    return (offset + np.array([[0.5 - width / 2, 0], [0.5 + width / 2, 0]])).astype(np.float32)


def _relief(mesh: torch.Tensor, corners: torch.Tensor) -> Relief:
    points = normalise(mesh[:, :2], corners).numpy()
    depths = (mesh[:, 2] / width_of(corners)).numpy()
    # The mesh ends before the ears and the hair. Beyond its rim, the head falls steeply away.
    distance, nearest = KDTree(points).query(np.dstack(_DEPTH.coordinates()))
    beyond = cv2.GaussianBlur(
        np.minimum(depths[nearest] + 2.5 * distance, depths.max() + 1), (3, 3), 0
    )
    depth = griddata(points, depths, _DEPTH.coordinates())
    depth = np.where(np.isnan(depth), beyond, depth)
    outline = cv2.convexHull(points)[:, 0]
    return Relief(depth.astype(np.float32), outline, points[_EYE_CORNERS].mean(axis=0))
