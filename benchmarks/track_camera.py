"""Train on a still camera, and predict on cameras that move.

python -m benchmarks.track_camera GRID_SPEAKER_FOLDER WORK_FOLDER

The words are the 16 openings of GRID's sentences, such as "bin blue", cut by the .align files.
"""

import argparse
import json
import random
import subprocess
import sys
from collections.abc import Callable, Iterator
from itertools import groupby, product
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from benchmarks.measure import print_table
from lipread.media import read_frames

RATE, MOUTH = 25, 40  # frames a second; a mouth's width in pixels
TRAINING_TAKES, PAUSE = 5, 10  # frames of stillness around a tested word


class Pose(NamedTuple):
    shift: complex = 0  # in mouth widths
    degrees: float = 0
    zoom: float = 1
    resolution: float = 1


def wave(hertz: float, time: float, phase: float = 0) -> complex:
    return complex(*np.sin(2 * np.pi * hertz * time + phase + np.array([0, 2])))


# Time 0 is at a random frame of the word.
CAMERAS: dict[str, Callable[[float], Pose]] = {
    "Still": lambda t: Pose(),
    "Tremor": lambda t: Pose(0.03 * wave(5, t)),
    "Sway": lambda t: Pose(0.1 * wave(2, t)),
    "Roll": lambda t: Pose(degrees=5 * wave(1.5, t).real),
    "Resolution": lambda t: Pose(resolution=1.5 if t < 0 else 1),
    "Jump cut": lambda t: Pose() if t < 0 else Pose(0.8 - 0.4j, 3, 1.1),
    "Hand-held": lambda t: Pose(
        0.3 * wave(0.7, t) + 0.04 * wave(7, t, 1),
        3 * wave(1.1, t).imag,
        1 + 0.06 * wave(0.9, t).real,
    ),
}


def film(image: np.ndarray, pose: Pose, rng: np.random.Generator) -> np.ndarray:
    """What a camera in that pose sees, with some sensor noise."""
    size = np.array(image.shape[::-1])
    matrix = cv2.getRotationMatrix2D((size / 2).tolist(), pose.degrees, pose.zoom)
    matrix[:, 2] += MOUTH * np.array([pose.shift.real, pose.shift.imag])
    matrix, size = pose.resolution * matrix, (pose.resolution * size).astype(int)
    seen = cv2.warpAffine(image, matrix, size.tolist(), None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
    return cv2.add(seen, rng.integers(3, size=seen.shape, dtype=np.uint8))


def record(path: Path, images: list[np.ndarray], camera: str, rng: np.random.Generator) -> Path:
    """H.264 in a transport stream, in which the resolution may change."""
    zero = len(images) // 2 + rng.integers(-4, 5)
    seen = [film(image, CAMERAS[camera]((i - zero) / RATE), rng) for i, image in enumerate(images)]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for shape, part in groupby(enumerate(seen), lambda each: each[1].shape):
            with av.open(file, "w", format="mpegts") as container:
                options = {"preset": "ultrafast", "crf": "18", "threads": "1"}
                stream = container.add_stream("libx264", RATE, options)
                stream.codec_context.height, stream.codec_context.width = shape
                for index, image in part:
                    frame = av.VideoFrame.from_ndarray(image, format="gray")
                    frame.pts = index
                    container.mux(stream.encode(frame))
                container.mux(stream.encode())
    return path


def openings(folder: Path, takes: range) -> Iterator[tuple[str, int, list[np.ndarray]]]:
    """The label, the take and the frames of each."""
    for command, colour, take in product("blps", "bgrw", takes):
        aligns = sorted(folder.glob(f"{command}{colour}*.align"))
        align = random.Random(0).sample(aligns, len(aligns))[take]
        rows = [line.split() for line in align.read_text().splitlines()]
        first, second = [row for row in rows if row[2] not in ("sil", "sp")][:2]
        images = [image for _, image in read_frames(align.with_suffix(".mp4"))]
        span = slice(max(int(first[0]) // 1000 - 2, 0), int(second[1]) // 1000 + 1)
        yield f"{first[2]} {second[2]}", take, images[span]


def lipread(*arguments: object) -> str:
    command = [Path(sys.executable).with_name("lipread"), *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speaker", type=Path)
    parser.add_argument("work", type=Path, help="clips that are already there are used again")
    parser.add_argument("--takes", type=int, default=8, help="of each word, to test on")
    options = parser.parse_args()
    work, rng = options.work, np.random.default_rng(0)
    if not (work / "train").exists():
        for label, take, images in openings(options.speaker, range(TRAINING_TAKES + options.takes)):
            if take < TRAINING_TAKES:
                record(work / "train" / label / f"{take}.ts", images, "Still", rng)
                continue
            padded = images[:1] * PAUSE + images + images[-1:] * PAUSE
            for camera in CAMERAS:
                record(work / camera / label / f"{take}.ts", padded, camera, rng)
                if take == TRAINING_TAKES:
                    record(work / camera / "silent" / f"{label}.ts", images[:1] * 50, camera, rng)

    lipread(
        "train", "data=folders", f"data.root={work}/train", "protocol=all", f"run_dir={work}/run"
    )
    rows = []
    for camera in CAMERAS:
        clips = sorted(work.glob(f"{camera}/*/*.ts"))
        answers = json.loads(lipread("predict", work / "run", *clips, "--json"))
        pairs = [(Path(each["path"]).parent.name, each) for each in answers]
        right = [each["label"] == truth for truth, each in pairs if truth != "silent"]
        quiet = [not each["words"] for truth, each in pairs if truth == "silent"]
        rows.append([camera, 100 * float(np.mean(right)), f"{sum(quiet)} of {len(quiet)}"])
    print_table(
        f"{len(right)} words", ["Camera", "Right, %", "Still mouths that say nothing"], rows
    )


if __name__ == "__main__":
    main()
