"""Make a few speakers look like many: other lips, lighting, moustaches and beards."""

from typing import SupportsInt

import cv2
import numpy as np
import torch

from tracking.contours import POINTS, RIGHT_CORNER
from tracking.learning.examples import PATCH
from tracking.measure import height_of

_SIZE = (PATCH.columns, PATCH.rows)
_DOWN = np.array([0, 1])
_SHUT = 0.06  # the greatest gap between lips that may be pressed together, in mouth widths


def augment(
    mouth: np.ndarray, lips: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A grey patch of somebody new, with its lips, from an RGB patch and its lips."""
    grey = mouth @ rng.dirichlet([1.5, 3, 0.7]).astype(np.float32)
    outer, inner = lips[:POINTS], lips[POINTS:]
    thickness = np.exp(rng.normal(0.04, 0.2) + rng.normal(0, [0.15, 0.08])).clip(0.6, 1.7)
    if height_of(torch.from_numpy(inner)) < _SHUT and rng.uniform() < 0.3:
        grey, outer = _thicken(grey, outer, inner, thickness * rng.uniform(0.1, 0.6))  # pressed
    elif rng.uniform() < 0.5:
        grey, outer = _thicken(grey, outer, inner, thickness)
    if rng.uniform() < 0.6:
        grey *= np.exp(_relighting(outer, inner, rng))
    if rng.uniform() < 0.4:
        _shade_the_inside(grey, inner, rng)
    elif rng.uniform() < 0.25:
        _bare_the_teeth(grey, inner, rng)
    if rng.uniform() < 0.25:
        _grow_hair(grey, outer, rng)
    grey *= min(1, 255 / (grey.max() + 1))
    return grey.astype(np.uint8), np.concatenate([outer, inner])


def smooth_noise(rng: np.random.Generator, columns: SupportsInt, rows: SupportsInt) -> np.ndarray:
    """Noise of about unit size that varies `columns` times across a patch and `rows` times down."""
    coarse = rng.standard_normal((int(rows), int(columns)), dtype=np.float32)
    return cv2.resize(coarse, _SIZE, interpolation=cv2.INTER_CUBIC)


def _mask(polygon: np.ndarray, blur: float) -> np.ndarray:
    canvas = np.zeros(_SIZE[::-1], np.uint8)
    corners = np.round(16 * PATCH.pixels(polygon)).astype(np.int32)
    cv2.fillPoly(canvas, [corners], 255, cv2.LINE_8, shift=4)
    return cv2.GaussianBlur(canvas.astype(np.float32) / 255, (0, 0), blur)


def _band(first: np.ndarray, second: np.ndarray, blur: float) -> np.ndarray:
    """The region between two curves that run the same way."""
    return _mask(np.concatenate([first, second[::-1]]), blur)


def _halves(contour: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The upper curve and the lower, both from left to right."""
    return contour[: RIGHT_CORNER + 1], np.roll(contour, -1, axis=0)[RIGHT_CORNER - 1 :][::-1]


def _thicken(
    grey: np.ndarray, outer: np.ndarray, inner: np.ndarray, factors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Stretch each lip by its factor, about the opening. Returns the new outer contour too."""
    x, y = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in _SIZE))
    source, moved = y.copy(), []
    for edge, opening, factor in zip(_halves(outer), _halves(inner), factors, strict=True):
        opening = np.concatenate([edge[:1], opening, edge[-1:]])
        base = np.interp(edge[:, 0], *opening.T)
        moved.append(np.stack([edge[:, 0], base + factor * (edge[:, 1] - base)], axis=1))
        start, end = (np.interp(x[0], *PATCH.pixels(curve).T) for curve in (opening, moved[-1]))
        across = (y - start) / (end - start + 1e-6)  # 0 at the opening and 1 at the new edge
        reach = 1 + 3 / min(factor, 1)  # of the skin that gives way
        source += (1 / factor - 1) * (end - start) * np.interp(across, [0, 1, reach], [0, 1, 0])
    stretched = cv2.remap(grey, x, source, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return stretched, np.concatenate([moved[0], moved[1][-2:0:-1]]).astype(np.float32)


def _relighting(outer: np.ndarray, inner: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A log gain for each pixel: the lips' own tone, and a light from overhead."""
    (top, bottom), (inner_top, inner_bottom) = _halves(outer), _halves(inner)
    tone, overhead = rng.normal(-0.03, 0.17), max(rng.uniform(-0.3, 0.6), 0)
    down = np.sin(np.linspace(0, np.pi, len(top)))[:, None] * _DOWN
    underside = bottom + rng.uniform(0, 0.4) * (inner_bottom - bottom)
    lower_lip = _band(inner_bottom, bottom, rng.uniform(0.7, 1.5))
    glints = (smooth_noise(rng, 50, 60) - 1).clip(0) * rng.uniform(0, 0.6) ** 2
    return (
        (tone - overhead) * _band(top, inner_top, rng.uniform(0.7, 1.5))
        + (tone + rng.uniform(0.2, 0.8) * overhead + glints) * lower_lip
        - overhead * _band(underside, bottom + rng.uniform(0.08, 0.25) * down, rng.uniform(1.2, 3))
        + rng.uniform(0, 0.5) * overhead * _band(top - 0.12 * down, top, 1.5)
    )


def _shade_the_inside(grey: np.ndarray, inner: np.ndarray, rng: np.random.Generator) -> None:
    """Under a light from overhead the upper teeth vanish, and the lower may be as pale as a lip."""
    top, bottom = _halves(inner)
    skin = np.median(grey)
    darkness = np.minimum(grey, rng.uniform(0.1, 0.5) * skin)
    grey += rng.uniform(0.6, 1) * _mask(inner, 0.7) * (darkness - grey)
    if rng.uniform() < 0.6:
        tips = bottom + rng.uniform(0.3, 0.65) * (top - bottom)
        tips[:, 1] = np.maximum(tips[:, 1], bottom[:, 1].max() - rng.uniform(0.08, 0.16))
        gums = bottom - rng.uniform(0, 0.02) * _DOWN
        tips[:, 1] = np.minimum(tips[:, 1], gums[:, 1])
        teeth = skin * (rng.uniform(0.7, 1.3) + 0.12 * smooth_noise(rng, 60, 8))
        lit = _band(tips, gums, 0.6) * _mask(inner, 0.5)
        grey += lit * (teeth - grey) * (np.ptp(inner[:, 1]) > 0.06)


def _bare_the_teeth(grey: np.ndarray, inner: np.ndarray, rng: np.random.Generator) -> None:
    """A row of upper teeth, as white as a smile shows them."""
    top, bottom = (half[2:-2] for half in _halves(inner))
    tips = top + rng.uniform(0.5, 0.95) * (bottom - top)
    teeth = np.median(grey) * (rng.uniform(0.9, 1.6) - 0.2 * smooth_noise(rng, 70, 6).clip(0))
    grey += _band(top + 0.015 * _DOWN, tips, 0.6) * (teeth - grey) * (np.ptp(inner[:, 1]) > 0.1)


def _grow_hair(grey: np.ndarray, outer: np.ndarray, rng: np.random.Generator) -> None:
    top, bottom = _halves(outer)
    side, droop = rng.uniform(0.05, 0.3), rng.uniform(0, 0.6)
    fringe = np.array([(-0.03, droop), *(top + rng.uniform(-0.06, 0.08) * _DOWN), (1.03, droop)])
    height = top[:, 1].min() - rng.uniform(0.15, 0.35)
    roof = [(-side, droop), (-side, -0.05), (0.2, height), (0.8, height), (1 + side, -0.05)]
    share = _band(fringe, np.array([*roof, (1 + side, droop)]), rng.uniform(0.8, 2.5))
    if rng.uniform() < 0.4:
        jaw = np.array([(-2 * side, 0), (-side, 1.4), (1 + side, 1.4), (1 + 2 * side, 0)])
        shaved = (bottom - (0.5, 0)) * 1.1 + (0.5, rng.uniform(0.02, 0.2))
        share = np.maximum(share, rng.uniform(0.4, 1) * _band(shaved, jaw, 2))
    strands = smooth_noise(rng, rng.integers(40, 90), rng.integers(12, 60))
    hair = np.median(grey) * rng.uniform(0.35, 1.15) ** 2 * np.exp(rng.uniform(0.1, 0.3) * strands)
    grey += (share * rng.uniform(0.5, 1.3) * (1 + 0.2 * strands)).clip(0, 1) * (hair - grey)
