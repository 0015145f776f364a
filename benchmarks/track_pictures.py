"""Draw the pictures of tracking that the docs show.

python -m benchmarks.track_pictures
"""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from skimage import data

from lipread.lips import load_lip_model
from lipread.lips.overlay import draw_track
from lipread.media import Frame
from lipread.synthetic import render_clip
from tracking import LipTracker

IMAGES = Path(__file__).parents[1] / "docs/images"


def drawn(images: np.ndarray) -> list[np.ndarray]:
    frames = [Frame(index / 30, image) for index, image in enumerate(images)]
    return [frame.image for frame in draw_track(frames, LipTracker(load_lip_model())(frames))]


def save(name: str, image: np.ndarray, width: int) -> None:
    zoom = width / image.shape[1]
    small = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    Image.fromarray(small).save(IMAGES / name, quality=90, subsampling=0)


def main() -> None:
    rows = []
    for speaker, word in ((11, "one"), (6, "three"), (5, "four")):
        frames = drawn(render_clip(0, speaker, word, 0).images)
        rows.append(np.hstack([frames[i] for i in np.linspace(0, len(frames) - 3, 5, dtype=int)]))
    save("track-rendered.jpg", np.vstack(rows), width=900)
    save("track-astronaut.jpg", drawn(data.astronaut()[None, 20:230, 120:330])[0], width=405)


if __name__ == "__main__":
    main()
