"""Paint the lower face, layer by layer. Every field is (frames, height, width)."""

import cv2
import numpy as np

from lipread.synthetic.lips import edges, half_widths
from lipread.synthetic.looks import TEXTURE_SIZE, Looks
from lipread.synthetic.speech import Articulation

_THROAT, _TONGUE, _TEETH = np.array([[0.1, 0.04, 0.04], [0.62, 0.3, 0.3], [0.88, 0.84, 0.74]])


def paint(u: np.ndarray, v: np.ndarray, looks: Looks, pose: Articulation) -> np.ndarray:
    """The colour at each point (u, v) of the face, as (3, frames, height, width) from 0 to 1."""
    face = _Face(u, v, looks, pose)
    face.paint_skin()
    face.paint_lips()
    face.paint_inside()
    face.paint_hair()
    face.paint_nose()
    face.light()
    return face.canvas


def _step(distance: np.ndarray, softness: float) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(distance / softness)


def _bump(distance: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-np.minimum((distance / width) ** 2, 30))  # the cap avoids slow subnormals


class _Face:
    def __init__(self, u: np.ndarray, v: np.ndarray, looks: Looks, pose: Articulation) -> None:
        self.u, self.v, self.looks, self.pose = u, v, looks, pose
        self.edges = edges(u, looks, pose)
        self.width, self.inner_width = half_widths(pose)
        self.beyond_corner = np.abs(u) - self.width
        self.canvas = np.zeros((3, *u.shape), np.float32)
        skin_v = v - 0.6 * pose.opening * _step(v - 0.2, 0.3)  # the chin's skin moves with the jaw
        x, y = (TEXTURE_SIZE * (0.5 + axis.reshape(len(u), -1) / 4.5) for axis in (u, skin_v))
        texture = cv2.remap(looks.textures, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        self.mottle, self.strands = np.moveaxis(texture, -1, 0).reshape(2, *u.shape)

    def cover(self, share: np.ndarray, colour: np.ndarray, shade: np.ndarray | float = 1) -> None:
        layer = colour.astype(np.float32)[:, None, None, None] * shade
        self.canvas += share * (layer - self.canvas)

    def paint_skin(self) -> None:
        u, v, looks = self.u, self.v, self.looks
        above, below = self.edges.top - v, v - self.edges.bottom
        facing_up = (
            0.22 * _bump(above - 0.08, 0.14) * _bump(u, 0.9)
            - 0.6 * _bump(below - 0.12, 0.2) * _bump(u, 0.7)
            + 0.2 * _bump(below - 0.75, 0.3) * _bump(u, 0.8)
        )
        philtrum = _bump(u, 0.11) * _bump(above - 0.25, 0.22)
        fold = self.beyond_corner - 0.38 + 0.12 * self.pose.spread + 0.45 * (v - 0.1) ** 2
        creases = looks.folds * (_bump(fold, 0.09) - 0.4 * _bump(fold + 0.2, 0.15))
        creases *= _step(0.2 - v, 0.4)
        shade = 1 + looks.top_light * facing_up - 0.1 * philtrum - creases + 0.03 * self.mottle
        self.cover(np.ones_like(u), looks.skin, shade)

    def paint_lips(self) -> None:
        v, looks = self.v, self.looks
        top, inner_top, inner_bottom, bottom = self.edges
        # From 0 at each lip's outer edge to 1 at its inner edge.
        down_upper = ((v - top) / (inner_top - top + 0.02)).clip(0, 1)
        up_lower = ((bottom - v) / (bottom - inner_bottom + 0.02)).clip(0, 1)
        is_lower = _step(v - (inner_top + inner_bottom) / 2, 0.03)
        upper_shade = 1 - looks.top_light * (0.3 + 0.5 * down_upper)
        lower_shade = 1 + looks.top_light * (0.75 * _bump(up_lower - 0.6, 0.42) - 0.45)
        shine = _bump(up_lower - 0.65, 0.18) * _bump(self.u - 2 * looks.side_light, 0.4)
        lower_shade += looks.gloss * shine * (1 + 0.5 * self.strands)
        shade = upper_shade + is_lower * (lower_shade - upper_shade) + 0.025 * self.strands
        share = _step(v - top, looks.edge) * _step(bottom - v, 1.4 * looks.edge)
        self.cover(share * _step(-self.beyond_corner, 0.05), looks.lips, shade)

    def paint_inside(self) -> None:
        u, v, looks, pose = self.u, self.v, self.looks, self.pose
        _, top, bottom, _ = self.edges
        seam = np.maximum(_bump(v - top, 0.04), 0.5 * _bump(v - bottom, 0.04))
        corners = _bump(self.beyond_corner + 0.06, 0.14) * _bump(v - top, 0.1)
        shadow = 0.6 * seam * _step(-self.beyond_corner, 0.08) + 0.45 * looks.top_light * corners
        gap = _step(v - top, 0.025) * _step(bottom - v, 0.025) * np.tanh((bottom - top) / 0.04)
        self.cover(gap, _THROAT)

        lit = looks.inside_light * _bump(u / self.inner_width, 0.8)
        floor = 0.66 * pose.opening
        tongue = _step(v - floor * (0.75 - 0.65 * pose.tongue) - 0.4 * u**2, 0.06)
        self.cover(gap * tongue, _TONGUE, lit * (0.4 + 0.6 * pose.tongue))
        tips = 0.2 * pose.teeth - 0.07 + 0.1 * pose.tuck + (looks.smile - 0.05) * u**2
        upper_teeth = _step(tips - v, 0.025)
        bared = np.minimum(looks.lower_teeth * pose.teeth * (1 - pose.tongue), 0.7 * floor)
        lower_teeth = _step(v - floor * (1 - 0.3 * u**2) + bared - 0.02, 0.025)
        between = 1 - 0.35 * _bump(np.sin(np.pi * u / looks.tooth_width), 0.4)
        self.cover(gap * upper_teeth, _TEETH, lit * between * (1 - 0.6 * looks.top_light))
        self.cover(gap * lower_teeth, _TEETH, lit * between * (0.6 + 0.5 * looks.top_light))
        self.canvas *= 1 - shadow.clip(0, 0.85)

    def paint_hair(self) -> None:
        v, looks = self.v, self.looks
        if not looks.moustache:
            return
        ragged = 0.04 * self.strands
        droop = 1.2 * np.maximum(self.beyond_corner + 0.05, 0)
        fringe = self.edges.top + looks.moustache_reach * _bump(self.u, 1) + droop
        moustache = (
            _step(fringe - v + ragged, 0.06)
            * _step(v + looks.nose_height - 0.1 - 0.35 * self.u**2 + ragged, 0.12)
            * _step(0.35 - self.beyond_corner + ragged, 0.12)
        )
        beard = _step(v - self.edges.bottom - 0.2 + droop + ragged, 0.15) * _step(v + 0.3, 0.3)
        share = (looks.moustache * moustache + looks.beard * beard) * (0.9 + 0.12 * self.mottle)
        self.cover(share.clip(0, 1), looks.hair, 1 + 0.25 * self.strands)

    def paint_nose(self) -> None:
        u, under = self.u, self.v + self.looks.nose_height
        nostrils = _bump(np.abs(u) - 0.33, 0.19) * _bump(under + 0.1, 0.1)
        shadow = _bump(u + 2 * self.looks.side_light, 0.55) * _bump(under + 0.2 * u**2, 0.17)
        self.canvas *= (1 - 0.75 * nostrils) * (1 - 0.6 * self.looks.top_light * shadow)

    def light(self) -> None:
        u, looks = self.u, self.looks
        outward = (u / looks.face_width) ** 2 + (np.maximum(self.v, 0) / 2.4) ** 2
        self.canvas *= (1 + looks.side_light * u - 0.3 * outward).clip(0.1)
        self.cover(_step(outward - 1, 0.06), looks.backdrop)
