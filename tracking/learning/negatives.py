"""Pictures with no mouth or no face to be seen, which teach the networks when to doubt."""

from collections.abc import Sequence
from typing import SupportsInt

import cv2
import numpy as np

from tracking.learning.examples import LIP_PATCH, level_corners
from tracking.learning.heads import SIZE, Head, X, Y, bump, smooth_noise

_SIDE = LIP_PATCH.rows
_SIZE = (_SIDE, _SIDE)
_COLUMNS, _ROWS = np.meshgrid(*[np.arange(_SIDE, dtype=np.float32)] * 2)


def false_corners(rng: np.random.Generator) -> np.ndarray:
    """The corners of a false mouth, in unit coordinates. Eyes are the likeliest to deceive."""
    width, kind = rng.uniform(0.4, 1.3), rng.uniform()
    if kind < 0.25:  # an eye or a brow
        centre = rng.normal([rng.choice([-0.55, 0.55]), -1.3], [0.12, 0.2])
    elif kind < 0.5:  # the nose or the chin
        centre, width = rng.normal([0, rng.choice([-0.75, 1.0])], 0.1), rng.uniform(0.5, 1)
    elif kind < 0.55:  # the whole head
        centre, width = rng.normal([0, -1.5], 0.7), rng.uniform(3, 6)
    else:
        angle, width = rng.uniform(0, 2 * np.pi), rng.uniform(0.4, 1.6)
        centre = (width + rng.uniform(0.4, 1.6)) * np.array([np.cos(angle), np.sin(angle)])
    return level_corners(centre, width)


def clutter(textures: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Hair, or overlapping things of all sizes, some of them cut from `textures`."""
    if rng.uniform() < 0.12:
        return hair(rng)
    canvas = np.full(_SIZE, rng.integers(256), np.uint8)
    tilt, contrast = rng.normal(0, 25), rng.uniform(0.15, 1)
    for _ in range(int(2 ** rng.uniform(1, 6.5))):
        box = (rng.uniform(0, _SIDE, 2), 2 ** rng.uniform(1.5, 7, 2), rng.normal(tilt, 15))
        shape = _shape(box, rng)
        if rng.uniform() < 0.3:
            texture = np.rot90(textures[int(rng.integers(len(textures)))], int(rng.integers(4)))
            np.copyto(canvas, np.roll(texture, rng.integers(-30, 30, 2), (0, 1)), where=shape)
        else:
            canvas[shape] = 128 + contrast * rng.uniform(-128, 127)
    if rng.uniform() < 0.15:  # bricks, books, print and fabric repeat
        rows, columns = rng.integers(6, 50, 2)
        canvas = np.pad(canvas[:rows, :columns], [(0, _SIDE - rows), (0, _SIDE - columns)], "wrap")
    if rng.uniform() < 0.25:  # a streak just where a mouth would be
        streak = (rng.normal(_SIDE / 2, 3, 2).tolist(), rng.uniform([20, 1], [70, 14]).tolist(), 0)
        cv2.ellipse(canvas, streak, int(canvas.mean() * rng.uniform(0, 1.4) ** 2), cv2.FILLED)
    grain = sum(_noise(rng, *2 ** rng.uniform(1.5, 6, 2)) for _ in range(3))
    blurred = cv2.GaussianBlur(canvas, (0, 0), 2 ** rng.uniform(-1, 1.3))
    return as_bytes(_crumpled(blurred, rng) * np.exp(0.2 * rng.uniform() ** 3 * grain))


def hair(rng: np.random.Generator) -> np.ndarray:
    """Wavy strands, with dark partings between their locks."""
    locks, fibres = rng.integers([4, 10], [14, 30]), (rng.integers(6, 30), 70)
    strands = sum(_noise(rng, *scale) * rng.uniform(0.1, 0.35) for scale in (locks, fibres))
    picture = _crumpled(127 * (1 + np.tanh(strands + rng.normal(0, 0.5))), rng)
    return as_bytes(np.rot90(picture, int(rng.integers(2))))


def covered(mouth: np.ndarray, other: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A lip patch behind a card, static, another thing, or fingers with dark lines between."""
    tone = np.mean(mouth) * rng.uniform(0.4, 1.4) + rng.uniform(0, 9) * _noise(rng, 6, 6)
    fingers = np.sin((_ROWS + rng.normal(0, 0.6) * _COLUMNS) / rng.uniform(3, 6)) ** 8
    covers = [
        tone,
        tone * (1 - rng.uniform(0.2, 0.6) * fingers),
        tone * (1 - rng.uniform(0.3, 0.8) * _crumpled(fingers, rng)),
        tone + rng.uniform(10, 80) * _noise(rng, *[rng.integers(30, _SIDE)] * 2),
        np.full_like(tone, rng.choice([0, 0, 128, 255])),
        other,
    ]
    x, y = LIP_PATCH.pixels(rng.normal([0.5, 0.08], 0.04))
    across, down = np.array([0.55, 0.4]) * rng.lognormal(0.15, 0.3, 2).clip(1) * LIP_PATCH.scale
    roundness = rng.choice([2.5, 20])
    distance = abs((_COLUMNS - x) / across) ** roundness + abs((_ROWS - y) / down) ** roundness
    return np.where(distance < 1, as_bytes(covers[rng.integers(len(covers))]), mouth)


def faceless(
    head: Head, centre: np.ndarray, other: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The picture of a head whose face is hidden behind hair or another thing."""
    texture = cv2.resize(other if rng.uniform() < 0.5 else hair(rng), SIZE).astype(np.float32)
    cover = (
        head.skin * rng.uniform(0.2, 1.1) * (texture / (texture.mean() + 1)) ** rng.uniform(0.2, 1)
    )
    hidden = (4 * bump(np.hypot(X - centre[0], Y - centre[1]), 1.0)).clip(0, 1)
    return head.grey + hidden * (cover - head.grey)


def as_bytes(picture: np.ndarray) -> np.ndarray:
    return picture.clip(0, 255).astype(np.uint8)


def _shape(box: tuple[np.ndarray, np.ndarray, float], rng: np.random.Generator) -> np.ndarray:
    """An ellipse or a rectangle, filled or drawn, from its centre, its size and its angle."""
    canvas, turned = np.zeros(_SIZE, np.uint8), (box[0].tolist(), box[1].tolist(), box[2])
    thickness = cv2.FILLED if rng.uniform() < 0.75 else int(rng.integers(1, 4))
    if rng.uniform() < 0.5:
        cv2.ellipse(canvas, turned, 1, thickness)
    else:
        cv2.drawContours(canvas, [cv2.boxPoints(turned).astype(np.int32)], 0, 1, thickness)
    return canvas.view(bool)


def _crumpled(patch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Bend straight edges, so that they look less drawn."""
    bend, detail = max(rng.uniform(-2, 4), 0), rng.integers(4, 24)
    x, y = (axis + bend * _noise(rng, detail, detail) for axis in (_COLUMNS, _ROWS))
    return cv2.remap(patch, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def _noise(rng: np.random.Generator, columns: SupportsInt, rows: SupportsInt) -> np.ndarray:
    return smooth_noise(rng, columns, rows, _SIZE)
