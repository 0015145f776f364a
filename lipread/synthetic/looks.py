"""What a speaker looks like. Lengths are in halves of the mouth's width at rest."""

from dataclasses import dataclass

import cv2
import numpy as np

_PALE, _DARK = np.array([0.88, 0.7, 0.6]), np.array([0.27, 0.17, 0.12])
TEXTURE_SIZE = 128


@dataclass(frozen=True)
class Looks:
    # Colours, as RGB from 0 to 1
    skin: np.ndarray
    lips: np.ndarray
    hair: np.ndarray
    backdrop: np.ndarray
    # The lips
    upper_thickness: float
    lower_thickness: float
    fullness: float  # the exponent of the outline: small is blunt, large is pointed
    bow: float
    smile: float
    skew: float
    edge: float  # how gradually lip turns into skin
    gloss: float
    # The face around them
    nose_height: float
    face_width: float
    folds: float
    moustache: float
    moustache_reach: float  # how far it hangs over the upper lip
    beard: float
    tooth_width: float
    lower_teeth: float  # how high they can stand above the lower lip
    # The light
    top_light: float
    side_light: float
    inside_light: float
    textures: np.ndarray  # (size, size, 2): mottled skin, and strands of hair


def random_looks(rng: np.random.Generator) -> Looks:
    skin = (_PALE + rng.uniform() ** 1.5 * (_DARK - _PALE)) * rng.normal(1, 0.03, 3)
    redness = rng.uniform(0.3, 1.3)
    hairy = rng.uniform() < 0.35
    return Looks(
        skin=skin,
        lips=skin * (1 - redness * np.array([0.02, 0.26, 0.16])) * rng.uniform(0.85, 1.12),
        hair=skin * rng.uniform(0.12, 0.6) if rng.uniform() < 0.85 else np.full(3, 0.65),
        backdrop=rng.uniform(0.05, 0.7) * rng.uniform(0.7, 1, 3),
        upper_thickness=(upper := rng.uniform(0.17, 0.38)),
        lower_thickness=upper * rng.uniform(0.7, 1.1) + rng.uniform(0.1, 0.18),
        fullness=rng.uniform(0.7, 1.05),
        bow=rng.uniform(0.05, 0.3),
        smile=rng.normal(0, 0.06),
        skew=rng.normal(0, 0.07),
        edge=rng.uniform(0.025, 0.08),
        gloss=rng.uniform(0, 0.7) ** 2,
        nose_height=rng.uniform(0.8, 1.2),
        face_width=rng.uniform(1.6, 2.8),
        folds=rng.uniform(0, 0.6) ** 2,
        moustache=hairy * rng.uniform(0.5, 1.1),
        moustache_reach=rng.uniform(-0.08, 0.2),
        beard=hairy * max(0, rng.uniform(-0.6, 1)),
        tooth_width=rng.uniform(0.17, 0.26),
        lower_teeth=rng.uniform(0.1, 0.36),
        top_light=rng.uniform(0.15, 0.9),
        side_light=rng.normal(0, 0.13),
        inside_light=rng.uniform(0.25, 1),
        textures=np.dstack(
            [_noise(rng, 5, 5) + 0.5 * _noise(rng, 1, 1), _noise(rng, 0.7, rng.uniform(1, 4))]
        ),
    )


def _noise(rng: np.random.Generator, across: float, down: float) -> np.ndarray:
    white = rng.standard_normal((TEXTURE_SIZE, TEXTURE_SIZE), dtype=np.float32)
    smooth = cv2.GaussianBlur(white, (0, 0), across, sigmaY=down)
    return smooth / smooth.std()
