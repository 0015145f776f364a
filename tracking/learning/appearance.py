"""Make one person look like many: other skin, lips, hair and glasses."""

import cv2
import numpy as np

from tracking.learning.examples import Example
from tracking.learning.heads import DOWN, SIZE, Head, X, Y, band, bump, halves, mask, smooth_noise

# For examples with no mesh: a round face with a nose, and the point between its eyes.
_USUAL_DEPTH = 1.6 * (1 - bump(X - 0.5, 1.1)) - 0.4 * bump(X - 0.5, 0.3) * bump(Y + 0.7, 0.3)
_USUAL_EYES = np.array([0.5, -1.35], np.float32)


def grey_head(example: Example, rng: np.random.Generator) -> Head:
    """The example as a camera with some sensitivity to each colour would see it."""
    relief = example.relief
    depth = cv2.resize(relief.depth, SIZE) if relief else _USUAL_DEPTH
    return Head(
        grey=example.head.astype(np.float32) @ rng.dirichlet([1.5, 3, 0.7]).astype(np.float32),
        opacity=np.ones_like(X),
        depth=rng.uniform(0.85, 1.3) * depth,
        points=np.vstack([example.lips, relief.eyes if relief else _USUAL_EYES]),
    )


def restyle_head(head: Head, example: Example, rng: np.random.Generator) -> None:
    """Other skin, glasses and hair, for a head that is still in the example's pose."""
    if rng.uniform() < 0.4:
        _darken_skin(head, example.head.astype(np.float32), rng)
    if example.relief and rng.uniform() < 0.15:
        _put_on_glasses(head, rng)
    if example.relief:
        _dress_hair(head, example.relief.outline, rng)


def restyle_mouth(head: Head, rng: np.random.Generator) -> None:
    """Other tones for the lips, and perhaps hair around them."""
    if rng.uniform() < 0.5:
        _tint_lips(head, rng)
    if rng.uniform() < 0.16:
        _grow_beard(head, rng)
    elif rng.uniform() < 0.27:  # not both: the bare skin in a beard looks just like such a rim
        _blend_rim(head, rng)


def _darken_skin(head: Head, colours: np.ndarray, rng: np.random.Generator) -> None:
    """Teeth and the whites of the eyes stay bright. The sheen stays too, and so stands out."""
    red, _, blue = cv2.split(colours)
    warmth = (red - blue) / (red + blue + 20)
    is_skin = (warmth / (np.median(warmth[abs(X - 0.5) + abs(Y) < 0.9]) + 0.01) * 1.6 - 0.2).clip(
        0, 1
    )
    is_skin = np.maximum(is_skin, bump(X - 0.5, 1.2) * bump(Y - 0.2, 0.9) * 2).clip(0, 1)
    is_skin *= 1 - rng.uniform(0.5, 1) * mask(head.inner, 0.6)
    tone = head.skin + 1
    relative = head.grey / tone
    sheen = (relative - rng.uniform(0.9, 1.1)).clip(0, 0.5) * rng.uniform(0, 2.5)
    floor = rng.uniform(0, 0.35)  # brows, nostrils and creases are little darker than such skin
    head.paint(is_skin, tone * rng.uniform(0.25, 0.7) * (floor + (1 - floor) * relative + sheen))


def _tint_lips(head: Head, rng: np.random.Generator) -> None:
    """From darker than the skin to lighter, in one tone or two, under a light from overhead."""
    (top, bottom), (inner_top, inner_bottom) = halves(head.outer), halves(head.inner)
    upper_lip = band(top, inner_top, rng.uniform(0.8, 2))
    lower_lip = band(inner_bottom, bottom, rng.uniform(0.8, 2))
    lips = upper_lip + lower_lip
    contrast = np.log(((head.grey * lips).sum() + 1) / (head.skin * lips.sum() + 1))
    tone = rng.normal(-0.03, 0.13) - rng.uniform(0, 0.9) * contrast
    overhead = max(rng.uniform(-0.4, 0.55), 0)
    down = np.sin(np.linspace(0, np.pi, len(top)))[:, None] * DOWN
    underside = bottom + rng.uniform(0, 0.4) * (inner_bottom - bottom)
    moist = band(inner_bottom, bottom + rng.uniform(0.2, 0.6) * (inner_bottom - bottom), 1.5)
    glints = (smooth_noise(rng, 75, 90) - 1).clip(0) * rng.uniform(0, 0.6) ** 2
    gain = (
        (tone - overhead + rng.uniform(0, 0.7) * glints) * upper_lip
        + (tone + rng.uniform(0.2, 0.8) * overhead + glints) * lower_lip
        + max(rng.uniform(-0.5, 0.45), 0) * moist * bump(X - 0.5, 0.35)
        - overhead * band(underside, bottom + rng.uniform(0.08, 0.25) * down, rng.uniform(1.4, 3))
        + rng.uniform(0, 0.6) * overhead * band(top - rng.uniform(0.03, 0.12) * down, top, 1.4)
    )
    head.grey *= np.exp(gain, dtype=np.float32)


def _blend_rim(head: Head, rng: np.random.Generator) -> None:
    """Lips in two tones: their rim is like the skin, and a faint ridge marks where they end."""
    core = head.outer + rng.uniform(0.2, 0.55) * (head.inner - head.outer)
    rim = (mask(head.outer, 1) - mask(core, rng.uniform(1, 2))).clip(0)
    ridge = head.outer + rng.uniform(-0.1, 0.3) * (head.inner - head.outer)
    upper, _ = halves(ridge)
    level = (head.grey * rim).sum() / (rim.sum() + 1) + 1
    head.grey *= 1 + rim * (head.skin / level * rng.uniform(0.75, 1.1) - 1).clip(-0.5, 0.6)
    head.grey *= 1 + rng.uniform(0, 1.2) * band(upper, upper, rng.uniform(0.8, 1.5)) * bump(
        X - 0.5, 0.4
    )


def _grow_beard(head: Head, rng: np.random.Generator) -> None:
    """A moustache, which may hang over the lip, and perhaps hair on the jaw too."""
    top, bottom = halves(head.outer)
    side, droop = rng.uniform(0.05, 0.3), rng.uniform(0, 0.6)
    fringe = np.array([(-0.03, droop), *(top + rng.uniform(-0.07, 0.05) * DOWN), (1.03, droop)])
    height = top[:, 1].min() - rng.uniform(0.12, 0.3)
    roof = [(-side, droop), (-side, -0.05), (0.2, height), (0.8, height), (1 + side, -0.05)]
    share = band(fringe, np.array([*roof, (1 + side, droop)]), rng.uniform(1, 3))
    if rng.uniform() < 0.7:
        jaw = np.array([(-2.3 * side, -0.2), (-side, 1.1), (1 + side, 1.1), (1 + 2.3 * side, -0.2)])
        shaved = (bottom - (0.5, 0)) * 1.1 + (0.5, rng.uniform(0.02, 0.2))
        share = np.maximum(share, rng.uniform(0.5, 1) * band(shaved, jaw, 3))
    strands = smooth_noise(rng, rng.integers(60, 150), rng.integers(20, 110))
    hair = head.skin * rng.uniform(0.35, 1.15) ** 2 * np.exp(rng.uniform(0.1, 0.3) * strands)
    head.paint((share * rng.uniform(0.5, 1.3) * (1 + 0.2 * strands)).clip(0, 1), hair)


def _put_on_glasses(head: Head, rng: np.random.Generator) -> None:
    """With lenses that are clear, dark or full of glare."""
    x, y = head.points[-1]
    across = (abs(X - x) + 0.5 * y) / (0.42 * y)
    down = (Y - 0.96 * y) / (rng.uniform(0.22, 0.36) * y)
    radius = np.sqrt(np.sqrt(np.square(across**2) + np.square(down**2)))
    shade = head.skin * rng.uniform(0.1, 1.2) ** 2
    head.paint((radius < 1) * np.float32(rng.uniform() ** 2), shade)
    head.paint(bump(radius - 1, rng.uniform(0.05, 0.2)), head.skin * rng.uniform(0.05, 0.5))


def _dress_hair(head: Head, outline: np.ndarray, rng: np.random.Generator) -> None:
    """Hair of any length and shade around the face. Beyond it and the neck, a backdrop shows."""
    centre, half = (outline.max(0) + outline.min(0)) / 2, np.ptp(outline, axis=0) / 2
    across, down = (X - centre[0]) / half[0], (Y - centre[1]) / half[1]
    ragged = smooth_noise(rng, 9, 9)
    face = mask(outline, 1.2)
    length, volume = max(rng.uniform(-1.5, 1.6), 0), rng.uniform(1, 1.4)
    radius = np.hypot(across, down + 0.2 - (down + 0.2).clip(0, length))
    hair = (10 * (volume - radius + 0.05 * ragged)).clip(0, 1) * (6 * (length + 0.2 - down)).clip(
        0, 1
    )
    body = (10 * (0.7 + 4 * (down - 1.1).clip(0) - abs(across))).clip(0, 1) * (down > 0)
    head.opacity = np.maximum(face, np.maximum(hair, body))
    if rng.uniform() < 0.55:
        strands = smooth_noise(rng, rng.integers(20, 90), rng.integers(5, 60))
        shade = head.skin * rng.uniform(0.25, 1.15) ** 2 * np.exp(0.2 * strands + 0.2 * ragged)
        fringe = (8 * (rng.uniform(-1.2, -0.5) + 0.1 * ragged - down)).clip(0, 1)
        head.paint(hair * np.maximum(1 - face, fringe), shade)
