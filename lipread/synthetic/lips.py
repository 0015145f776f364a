"""The outline of the lips: u runs right and v down from the middle of the shut mouth."""

from typing import NamedTuple

import numpy as np

from lipread.synthetic.looks import Looks
from lipread.synthetic.speech import Articulation


class Edges(NamedTuple):
    """The v of the lips' four edges, from the top down."""

    top: np.ndarray
    inner_top: np.ndarray
    inner_bottom: np.ndarray
    bottom: np.ndarray


def half_widths(pose: Articulation) -> tuple[np.ndarray, np.ndarray]:
    """The u of the right corner of the outer contour and of the inner."""
    outer = 1 + 0.14 * pose.spread - 0.26 * pose.rounding
    return outer, outer * (0.88 - 0.2 * pose.rounding)


def edges(u: np.ndarray, looks: Looks, pose: Articulation) -> Edges:
    outer_width, inner_width = half_widths(pose)
    across = (u / outer_width).clip(-1, 1)
    gap = 0.75 * pose.opening * (1 + looks.skew * across)
    line = 0.3 * gap + (looks.smile - 0.06 * pose.spread) * across**2
    line += 0.03 * np.cos(7 * across) * looks.bow

    outer_arch = (1 - across**2) ** looks.fullness
    inner_arch = (1 - (u / inner_width).clip(-1, 1) ** 2) ** 0.7
    plump = 1 + 0.2 * pose.rounding - 0.2 * pose.spread - 0.1 * pose.opening
    upper = looks.upper_thickness * plump * (1 - looks.bow * np.exp(-((across / 0.16) ** 2)))
    lower = looks.lower_thickness * plump * (1 - 0.45 * pose.tuck)
    return Edges(
        top=line - (0.42 * gap + upper) * outer_arch,
        inner_top=line - 0.42 * gap * inner_arch,
        inner_bottom=line + 0.58 * gap * inner_arch,
        bottom=line + (0.58 * gap + lower) * outer_arch**0.85,
    )


def contours(looks: Looks, pose: Articulation) -> np.ndarray:
    """The outer and inner contours, (2, frames, 40), as u + iv: over the top and back beneath."""
    steps = np.linspace(-1, 1, 21)
    outer_u, inner_u = (width * steps for width in half_widths(pose))
    outer, inner = edges(outer_u, looks, pose), edges(inner_u, looks, pose)
    upper = np.array([outer_u + 1j * outer.top, inner_u + 1j * inner.inner_top])
    lower = np.array([outer_u + 1j * outer.bottom, inner_u + 1j * inner.inner_bottom])
    return np.concatenate([upper, lower[..., -2:0:-1]], axis=-1)[:, :, 0]
