"""Processor time and memory of the mouth stream, at 720p and 30 frames a second.

python -m benchmarks.track_stream VIDEO_OF_A_FACE
"""

import argparse
import resource
import time
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from skimage import data

from benchmarks.measure import hardware, print_table
from lipread.lips.mouths import Mouths
from lipread.media import Frame, read_frames

RATE, SIZE = 30, (1280, 720)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--seconds", type=int, default=30, help="of each scene")
    options = parser.parse_args()
    images = [frame.image for frame in read_frames(options.video, colour=True)]
    face = [cv2.resize(image, (900, 720)) for image in images]
    left, right = (
        [cv2.copyMakeBorder(i, 0, 0, x, 380 - x, cv2.BORDER_REPLICATE) for i in face + face[::-1]]
        for x in (0, 380)
    )
    scenes = {"A face": left, "No face": [cv2.resize(data.coffee(), SIZE)], "It returns": right}
    stream, rows, count = Mouths("steadied", None).stream(), [], options.seconds * RATE
    for number, (name, scene) in enumerate(scenes.items()):
        seen, start = [], time.process_time()
        for index, image in enumerate(islice(cycle(scene), count), number * count):
            seen += [mouth.confidence > 0 for mouth in stream.push(Frame(index / RATE, image))]
        seen += [mouth.confidence > 0 for mouth in stream.finish()]
        milliseconds = 1000 * (time.process_time() - start) / count
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        rows.append([name, milliseconds, f"{np.sum(seen)} of {count}", peak])
    print_table(hardware(), ["Scene", "ms a frame", "Frames with a mouth", "Peak MB"], rows)


if __name__ == "__main__":
    main()
