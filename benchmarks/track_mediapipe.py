"""MediaPipe Face Mesh, for `benchmarks.track_speed` to run in MediaPipe's own environment.

Loads clips of RGB frames from a .npz. For each line that it reads, it tracks them all, saves the
outer contours, and prints the seconds that it took.
"""

import sys
import time

import numpy as np
from mediapipe.python.solutions.face_mesh import FaceMesh

OUTER = [61, 185, 40, 39, 37, 0, 267, 269, 270, 409, 291, 375, 321, 405, 314, 17, 84, 181, 91, 146]


def track(images: np.ndarray) -> tuple[np.ndarray, float]:
    """Contours and seconds. Starting the graph is not timed."""
    with FaceMesh(max_num_faces=1, refine_landmarks=False) as mesh:
        mesh.process(np.zeros_like(images[0]))
        start = time.perf_counter()
        faces = [mesh.process(image).multi_face_landmarks for image in images]
        seconds = time.perf_counter() - start
    outer = np.full((len(images), len(OUTER), 2), np.nan)
    for frame, found in enumerate(faces):
        if found:
            outer[frame] = [(found[0].landmark[i].x, found[0].landmark[i].y) for i in OUTER]
    return outer * images.shape[2:0:-1] - 0.5, seconds


if __name__ == "__main__":
    clips = list(np.load(sys.argv[1]).values())
    for _ in sys.stdin:
        contours, seconds = zip(*map(track, clips), strict=True)
        np.save(sys.argv[2], np.concatenate(contours))
        print(sum(seconds), flush=True)
