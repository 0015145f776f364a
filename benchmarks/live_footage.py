"""Phrases on a real face, for a camera's benchmarks: the first three words of GRID's sentences."""

import csv
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from lipread.media import read_frames

RATE, GRID_RATE = 30, 25
_DISSOLVE, _REST = 0.2, 0.8  # seconds
_ALIGNMENT_RATE = 25_000


def grid_phrases(grid: Path) -> dict[str, list[Path]]:
    """Each phrase's sentences. The phrase with the most is first."""
    sentences = defaultdict(list)
    with (grid / "manifest.csv").open() as file:
        for row in csv.DictReader(file):
            sentences[" ".join(row["label"].split()[:3])].append(grid / row["path"])
    return dict(sorted(sentences.items(), key=lambda pair: -len(pair[1])))


def filmed(path: Path, size: tuple[int, int]) -> list[bytes]:
    """A sentence up to its third word, which dissolves into the face at rest, as JPEG frames."""
    rows = [line.split() for line in path.with_suffix(".align").read_text().splitlines()]
    end = int([row for row in rows if row[2] not in ("sil", "sp")][2][1]) / _ALIGNMENT_RATE
    images = [frame.image for frame in read_frames(path, colour=True)]
    frames = []
    for time in np.arange(0, end + _DISSOLVE + _REST, 1 / RATE):
        fade = float(np.clip((time - end) / _DISSOLVE, 0, 1))
        spoken = images[round(min(time, end) * GRID_RATE)]
        frames.append(cv2.addWeighted(spoken, 1 - fade, images[0], fade, 0))
    return [jpeg_of(frame, size) for frame in frames]


def jpeg_of(image: np.ndarray, size: tuple[int, int]) -> bytes:
    """In the middle of a frame of this width and height, and as high as it."""
    zoom = size[1] / len(image)
    place = np.array([[zoom, 0, (size[0] - zoom * image.shape[1]) / 2], [0, zoom, 0]])
    frame = cv2.warpAffine(image[..., ::-1], place, size, borderMode=cv2.BORDER_REPLICATE)
    return cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
