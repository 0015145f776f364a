"""From examples to the grey patches that the networks learn from, true ones and false."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

from tracking.contours import POINTS, corners_of, normalise
from tracking.faces import face_corners
from tracking.learning.augmentation import augmented
from tracking.learning.examples import HEAD, LIP_PATCH, Example
from tracking.learning.hands import hand_over_mouth
from tracking.learning.heads import Head
from tracking.learning.negatives import as_bytes, clutter, covered, faceless, false_corners, hair
from tracking.views import View

FACE_PATCH = View(columns=90, rows=90, span=6.0, drop=0)
_HEADS_PER_BACKDROP = 4
# 0 on the border of a head's picture, which would otherwise be repeated outward.
_INSIDE = cv2.blur(np.pad(np.ones((HEAD.rows - 8, HEAD.columns - 8), np.float32), 4), (5, 5))

Progress = Callable[[Any, str], Iterable[Any]]  # may wrap a long loop in a bar, with a description
# From a head, a backdrop and a patch of something else, to one row of `Patches`.
Cutter = Callable[[Head, np.ndarray, np.ndarray, np.random.Generator], tuple[np.ndarray, ...]]


class Patches(NamedTuple):
    """What one network learns from."""

    true: np.ndarray  # (n, rows, columns)
    points: np.ndarray  # (n, points, 2), in each true patch's unit coordinates
    false: np.ndarray  # (m, rows, columns)


def make_patches(
    examples: Sequence[Example], cut: Cutter, rng: np.random.Generator, progress: Progress
) -> Patches:
    """A new head from each example, before a backdrop, cut by `lip_patches` or `face_patches`."""
    textures = [example.elsewhere for example in examples]
    backdrops = [clutter(textures, rng) for _ in range(len(examples) // _HEADS_PER_BACKDROP + 1)]
    rows = []
    for example in progress(examples, "Augmenting"):
        backdrop, other = (backdrops[index] for index in rng.integers(len(backdrops), size=2))
        if rng.uniform() < 0.3:  # a plain wall
            backdrop = as_bytes(0.1 * backdrop + rng.uniform(0, 230))
        other = other if rng.uniform() < 0.8 else example.elsewhere
        if rng.uniform() < 0.25:  # out of focus, many things look a little like a face
            other = cv2.GaussianBlur(other, (0, 0), rng.uniform(1, 3.5))
        rows.append(cut(augmented(example, rng), backdrop, other, rng))
    return Patches(*map(np.array, zip(*rows, strict=True)))


def lip_patches(
    head: Head, backdrop: np.ndarray, other: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """The mouth, its contours, and something that is no mouth."""
    picture = _filmed(_over(head.grey, head.opacity, backdrop), rng)
    corners = corners_of(torch.from_numpy(head.outer))
    mouth = LIP_PATCH.cut(picture, HEAD.pixels(corners.numpy()))
    kind = rng.uniform()
    if kind < 0.3:
        false = LIP_PATCH.cut(picture, HEAD.pixels(false_corners(rng)))
        false = np.rot90(false, int(rng.choice([0, 0, 0, 1, 2, 3])))
    elif kind < 0.42:
        false = covered(mouth, other, rng)
    elif kind < 0.55:
        hidden, rest = hand_over_mouth(head, picture, rng)
        false = LIP_PATCH.cut(as_bytes(hidden), HEAD.pixels(rest))
    else:
        false = other
    return mouth, normalise(torch.from_numpy(head.points[:-1]), corners).numpy(), false


def face_patches(
    head: Head, backdrop: np.ndarray, other: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """The face, its three points, and something that is no face."""
    face = torch.from_numpy(head.points[[0, POINTS // 2, -1]])
    corners = face_corners(face)

    def patch(grey: np.ndarray, corners: np.ndarray) -> np.ndarray:
        layers = (grey, head.opacity * _INSIDE)
        grey, opacity = (FACE_PATCH.cut(layer, HEAD.pixels(corners)) for layer in layers)
        return _filmed(_over(grey, opacity, backdrop), rng)

    level, kind = corners.numpy(), rng.uniform()
    centre = level.mean(axis=0)
    if kind < 0.35:  # a part of a face, so near that its nostrils could pass for eyes
        near = centre + rng.normal(0, 0.8, 2) + (level - centre) * rng.uniform(0.14, 0.36)
        false = patch(head.grey, near)
    elif kind < 0.47:
        false = patch(faceless(head, centre, other, rng), level)
    else:
        other = other if kind < 0.92 else hair(rng)
        false = cv2.resize(other, (FACE_PATCH.columns, FACE_PATCH.rows), None, 0, 0, cv2.INTER_AREA)
    return patch(head.grey, level), normalise(face, corners).numpy(), false


def _over(grey: np.ndarray, opacity: np.ndarray, backdrop: np.ndarray) -> np.ndarray:
    behind = cv2.resize(backdrop, grey.shape[::-1])
    return as_bytes(behind + opacity * (grey - behind))


def _filmed(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Now and then, as a poor camera gives it: smeared by motion, small, or compressed."""
    if rng.uniform() < 0.08:
        picture = cv2.blur(picture, rng.choice([1, 3, 5], 2).tolist())
    if rng.uniform() < 0.2:
        scale = rng.uniform(max(0.4, 60 / len(picture)), 1)
        size = [round(scale * side) for side in picture.shape[::-1]]
        small = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
        _, jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 90))])
        decoded = cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE)
        assert decoded is not None
        picture = cv2.resize(decoded, picture.shape[::-1])
    return picture
