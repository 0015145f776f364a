"""Give a mouth another shape: fuller or pressed, shut or wide open, rounded or grimacing."""

from typing import NamedTuple

import numpy as np

from tracking.contours import RIGHT_CORNER
from tracking.learning.heads import DOWN, Head, X, Y, band, bump, halves, mask, smooth_noise

_COLUMNS = X[0]


class Expression(NamedTuple):
    thickness: np.ndarray  # factors for the upper lip and the lower
    kept: float = 1  # the share of the gap between the lips that stays
    opening: float = 0  # the height of a new gap
    breadth: float = 1  # of that gap, as a share of the inner contour's width
    smile: float = 0  # how far the middle sinks below the corners
    skew: float = 0
    rounding: float = 0  # the share by which the corners draw in


def random_expression(head: Head, rng: np.random.Generator) -> Expression:
    top, bottom = halves(head.outer)
    inner_top, inner_bottom = halves(head.inner)
    middle = RIGHT_CORNER // 2
    heights = np.array([inner_top - top, bottom - inner_bottom])[:, middle, 1].clip(0.02)
    sag = (inner_top + inner_bottom)[middle, 1] / 2
    # Thin lips may grow more than full ones. A smile thins the upper lip most, so that grows most.
    together = rng.uniform(heights.sum(), max(0.5, 1.15 * heights.sum()))
    upper_share = rng.normal(0.45, 0.05)
    fuller = (together * np.array([upper_share, 1 - upper_share]) / heights).clip(0.7, 3.5)
    varied = np.exp(rng.normal(0, 0.08, 2))
    skew = rng.normal(0, 0.02)
    match rng.choice(7, p=[0.17, 0.15, 0.22, 0.13, 0.14, 0.12, 0.07]):
        case 0:  # as it is
            return Expression(np.ones(2))
        case 1:  # other lips
            return Expression(varied * fuller ** rng.uniform(0.4, 1), rounding=rng.normal(0, 0.06))
        case 2:  # at rest
            smile = rng.normal(0, 0.03) - sag * rng.uniform(0.6, 1)
            return Expression(varied * fuller, 0, smile=smile, rounding=rng.uniform(0, 0.22))
        case 3:  # pressed
            return Expression(varied * rng.uniform(0.1, 0.6), 0, smile=rng.normal(-sag, 0.04))
        case 4:  # open
            opening, rounding = rng.uniform(0.2, 0.85) ** 2, rng.uniform(-0.05, 0.3)
            smile = rng.normal(-sag / 2, 0.04)
            thickness = varied * np.sqrt(fuller)
            return Expression(thickness, rng.uniform(), opening, 1, smile, skew, rounding)
        case 5:  # rounded
            opening, breadth = max(rng.uniform(-0.1, 0.35), 0), rng.uniform(0.4, 1)
            smile, rounding = rng.normal(-sag, 0.03), rng.uniform(0.25, 0.48)
            return Expression(varied * fuller, 0, opening, breadth, smile, skew, rounding)
        case _:  # a grimace
            kept, smile = rng.choice([0, 1, 1.4]), rng.normal(-sag, 0.11)
            return Expression(varied, kept, 0, 1, smile, 2.5 * skew, rng.uniform(-0.2, 0.1))


def express(head: Head, expression: Expression, rng: np.random.Generator) -> None:
    new_top, new_bottom = _reshape(head, expression)
    if expression.opening:
        _paint_inside(head, new_top, new_bottom, expression.kept < 0.5, rng)
    elif not expression.kept and rng.uniform() < 0.7:
        seam = band(*halves(head.inner), rng.uniform(0.6, 1.1))
        head.paint(mask(head.inner, 0.5), rng.uniform(0.3, 0.6) * head.skin)
        head.grey *= 1 - rng.uniform(0.2, 0.9) * seam
    pout = bump(X - 0.5, 0.4) * bump(Y - head.outer[:, 1].mean(), 0.4)  # seen once the head turns
    head.depth = head.depth - rng.uniform(0, 0.16) * pout
    if expression.rounding:
        head.stretch(0, X, _drawn_in(X, Y, expression.rounding))
        head.points[:-1, 0] = _drawn_in(
            head.points[:-1, 0], head.points[:-1, 1], expression.rounding
        )


def _reshape(head: Head, expression: Expression) -> tuple[np.ndarray, np.ndarray]:
    """Stretch each column of the picture. Returns the curves above and below the new gap."""
    (top, bottom), (inner_top, inner_bottom) = halves(head.outer), halves(head.inner)
    curves = [top, *(np.vstack([top[0], c, top[-1]]) for c in (inner_top, inner_bottom)), bottom]
    old = np.maximum.accumulate([np.interp(_COLUMNS, *curve.T) for curve in curves])
    upper, gap, lower = np.diff(old, axis=0)
    kept = expression.kept * gap
    span = inner_top[-1, 0] - inner_top[0, 0]
    opening = expression.opening * _arch(expression.breadth * span)
    # The lips bulge beyond the ends of a narrow opening.
    bulge = expression.opening * _arch(1) - opening
    jaw = (kept + opening - gap)[np.searchsorted(_COLUMNS, 0.5)]

    line = (old[1] + old[2]) / 2 + 0.4 * jaw * bump(_COLUMNS - 0.5, 1.2)
    line += _arch(1, power=1) * (expression.smile + expression.skew * 4 * (_COLUMNS - 0.5))
    above, below = line - kept / 2 - 0.42 * opening, line + kept / 2 + 0.58 * opening
    new_top = above - expression.thickness[0] * upper - 0.3 * bulge
    new_bottom = below + expression.thickness[1] * lower + 0.4 * bulge
    new = np.array([new_top, above, below, new_bottom])

    # The new gap opens under the upper teeth. The nose stays, and the chin goes with the jaw.
    nose = np.full_like(line, min(old.min(), new.min()) - 0.4)
    chin = np.full_like(line, max(old.max(), new.max() - jaw) + 0.45)
    teeth, new_teeth = old[1] + 0.8 * gap, above + 0.8 * kept
    knots = [nose, *old[:2], teeth, teeth, *old[2:], chin]
    dropped = chin + jaw * bump(_COLUMNS - 0.5, 1.4)
    moved = [nose, *new[:2], new_teeth, new_teeth + opening, *new[2:], dropped]
    head.stretch(1, np.transpose(knots), np.transpose(moved))

    for contour, (over, under) in ((head.outer, new[[0, 3]]), (head.inner, new[[1, 2]])):
        for part, heights in zip(np.split(contour, [RIGHT_CORNER]), (over, under), strict=True):
            part[:, 1] = np.interp(part[:, 0], _COLUMNS, heights)
    within = opening > 0
    return tuple(np.transpose([_COLUMNS, y])[within] for y in (new_teeth, new_teeth + opening))


def _arch(width: float, power: float = 0.65) -> np.ndarray:
    return (1 - (2 * (_COLUMNS - 0.5) / width) ** 2).clip(0) ** power


def _drawn_in(x: np.ndarray, y: np.ndarray, rounding: float) -> np.ndarray:
    return x - rounding * (x - 0.5) * bump(x - 0.5, 1.0) * bump(y - 0.15, 0.7)


def _paint_inside(
    head: Head, top: np.ndarray, bottom: np.ndarray, upper_teeth: bool, rng: np.random.Generator
) -> None:
    """The dark of the mouth between two curves, in which a tongue and teeth may show."""
    if len(top) < 2:
        return
    skin, roof, floor = head.skin, top[:, 1].min(), bottom[:, 1].max()
    lit = bump(X - 0.5, rng.uniform(0.3, 0.6)) * rng.uniform(0.4, 1.1)
    inside = np.full_like(X, skin * rng.uniform(0.05, 0.35))
    tongue = 25 * (Y - roof - rng.uniform(0.2, 1.1) * (floor - roof) - 1.2 * (X - 0.5) ** 2)
    inside += (tongue / rng.uniform(1, 6)).clip(0, 1) * lit * skin * rng.uniform(0.2, 0.8)
    enamel = skin * rng.uniform(0.8, 1.9) * lit * (1 - 0.2 * smooth_noise(rng, 90, 8).clip(0))
    rows = [(bottom, -rng.uniform(-0.12, 0.14))] + upper_teeth * [(top, rng.uniform(-0.08, 0.2))]
    for (edge, height), sign in zip(rows, (-1, 1), strict=False):
        if sign * height > 0:
            shown = np.sin(np.linspace(0, np.pi, len(edge)))[:, None] * height * DOWN
            inside += band(edge, edge + shown, 0.6) * (enamel - inside)
    head.paint(band(top, bottom, 0.7), inside)
