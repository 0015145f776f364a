"""What the camera sees of the lips, and what would help it."""

from typing import Any, Literal

import numpy as np

from lipread.lips.mouths import Mouth

_DARK = 35  # grey levels of 255, which the brightest tenth of the picture should pass
_FAR = 28  # pixels across the mouth; a smaller one has fewer than the features read


def sight(image: np.ndarray, mouth: Mouth | None) -> dict[str, Any]:
    lips = [] if mouth is None else [mouth.outer, mouth.inner]
    contours = [lip.astype(float).round(1).tolist() for lip in lips if lip is not None]
    return {"hint": hint(image, mouth), "contours": contours}


def hint(image: np.ndarray, mouth: Mouth | None) -> Literal["good", "absent", "far", "dark"]:
    if mouth is None or mouth.outer is None:
        return "dark" if _is_dark(image[::8, ::8]) else "absent"
    if _is_dark(mouth.image):
        return "dark"
    return "far" if np.ptp(mouth.outer, axis=0).max() < _FAR else "good"


def _is_dark(image: np.ndarray) -> bool:
    return bool((image > _DARK).mean() < 0.1)
