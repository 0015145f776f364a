"""Patches with no mouth to be seen, which teach the network when to doubt itself."""

import cv2
import numpy as np

from tracking.learning.augmentation import smooth_noise
from tracking.learning.examples import PATCH, Examples

_SIDE = PATCH.rows


def negative(examples: Examples, rng: np.random.Generator) -> np.ndarray:
    """Some other part of a frame, a covered mouth, hair, clutter or a blank, in grey."""
    other = examples.others[rng.integers(len(examples.others))]
    kind = rng.uniform()
    if kind < 0.25:
        return other
    if kind < 0.4:
        return np.rot90(other, int(rng.choice([1, 2, 2, 3])))
    if kind < 0.58:
        mouth = examples.mouths[rng.integers(len(examples.mouths)), ..., 1]
        return _covered(mouth, other, rng)
    if kind < 0.68:
        return _hair(rng)
    return _clutter(rng) if kind < 0.98 else np.full_like(other, rng.integers(256))


def _covered(mouth: np.ndarray, other: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Behind a card, static, some other thing, or a hand whose fingers leave dark lines."""
    rows, columns = np.mgrid[:_SIDE, :_SIDE]
    tone = np.mean(mouth) * rng.uniform(0.4, 1.4) + rng.uniform(0, 9) * smooth_noise(rng, 6, 6)
    fingers = np.sin((rows + rng.normal(0, 0.6) * columns) / rng.uniform(3, 6)) ** 8
    covers = [
        tone,
        tone * (1 - rng.uniform(0.2, 0.6) * fingers),
        tone + rng.uniform(10, 80) * smooth_noise(rng, *[rng.integers(30, _SIDE)] * 2),
        np.full_like(tone, rng.choice([0, 0, 128, 255])),
        other,
    ]
    centre = PATCH.pixels(rng.normal([0.5, 0.08], 0.04))
    reach = np.array([0.55, 0.36]) * rng.lognormal(0.15, 0.3, 2).clip(1) * _SIDE / PATCH.span
    roundness = rng.choice([2.5, 20])
    distance = (np.abs((np.dstack([columns, rows]) - centre) / reach) ** roundness).sum(-1)
    cover = covers[rng.integers(len(covers))].clip(0, 255).astype(np.uint8)
    return np.where(distance < 1, cover, mouth)


def _hair(rng: np.random.Generator) -> np.ndarray:
    """Wavy strands, with dark partings between their locks."""
    locks, fibres = rng.integers([4, 10], [14, 30]), (rng.integers(6, 30), np.int64(70))
    strands = sum(smooth_noise(rng, *scale) * rng.uniform(0.1, 0.35) for scale in (locks, fibres))
    return _crumple(127 * (1 + np.tanh(strands + rng.normal(0, 0.5))), rng).astype(np.uint8)


def _crumple(patch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Bend straight edges, so that they look less drawn."""
    x, y = np.meshgrid(*[np.arange(_SIDE, dtype=np.float32)] * 2)
    bend, detail = rng.uniform(0, 4), rng.integers(4, 24)
    x, y = (axis + bend * smooth_noise(rng, detail, detail) for axis in (x, y))
    return cv2.remap(patch, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def _clutter(rng: np.random.Generator) -> np.ndarray:
    """Blobs, lines and boxes of all sizes, over noise of some grain."""
    canvas = np.full((_SIDE, _SIDE), rng.integers(256), np.uint8)
    for _ in range(int(2 ** rng.uniform(0, 6))):
        here, there = (tuple(point) for point in rng.integers(_SIDE, size=(2, 2)).tolist())
        shade, kind = int(rng.integers(256)), rng.uniform()
        thickness = int(rng.choice([cv2.FILLED, cv2.FILLED, 1, 3]))
        if kind < 0.6:
            centre = rng.normal(_SIDE / 2, _SIDE / 5, 2).tolist()
            box = (centre, (2 ** rng.uniform(2, 6.5, 2)).tolist(), rng.normal(0, 40))
            cv2.ellipse(canvas, box, shade, thickness, cv2.LINE_AA)
        elif kind < 0.8:
            cv2.line(canvas, here, there, shade, int(rng.integers(1, 7)), cv2.LINE_AA)
        else:
            cv2.rectangle(canvas, here, there, shade, thickness)
    if rng.uniform() < 0.4:  # a dark streak just where a mouth would be
        box = (rng.normal(_SIDE / 2, 3, 2).tolist(), rng.uniform([20, 1], [60, 14]).tolist(), 0)
        cv2.ellipse(canvas, box, int(canvas.mean() * rng.uniform(0, 0.7)), cv2.FILLED, cv2.LINE_AA)
    grain = sum(smooth_noise(rng, *(2 ** rng.uniform(1.5, 6, 2)).astype(int)) for _ in range(3))
    blurred = cv2.GaussianBlur(canvas, (0, 0), rng.uniform(0.4, 2.5))
    return (_crumple(blurred, rng) + rng.uniform(0, 5) ** 2 * grain).clip(0, 255).astype(np.uint8)
