"""Frames a second beside MediaPipe Face Mesh, on the same decoded clips, face finding included.

python -m benchmarks.track_speed VIDEO... --mediapipe PYTHON_WITH_MEDIAPIPE
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.measure import hardware, print_table
from lipread.lips import load_lip_model
from lipread.media import read_frames
from tracking import LipTracker, contour_error

TURNS = 3


def compare(tracker: LipTracker, clips: list[np.ndarray], python: str) -> list[object]:
    """The two take turns. Returns a row of the table."""
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        given, answer = Path(folder, "clips.npz"), Path(folder, "outer.npy")
        np.savez(given, *clips)
        command = [python, "-m", "benchmarks.track_mediapipe", str(given), str(answer)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, text=True, bufsize=1, **pipes) as peer:
            for _ in range(TURNS):
                peer.stdin.write("\n")
                if not (seconds := peer.stdout.readline()):
                    raise SystemExit(f"{python} could not run MediaPipe 0.10.21")
                theirs.append(float(seconds))
                start = time.perf_counter()
                tracks = [tracker((i / 25, image) for i, image in enumerate(c)) for c in clips]
                ours.append(time.perf_counter() - start)
        reference = torch.from_numpy(np.load(answer)).float()
    outer = torch.from_numpy(np.concatenate([track.outer for track in tracks]))
    apart = float(contour_error(outer, reference).nanmean())
    assert apart < 0.05, "the two trackers do not follow the same lips"
    rate, peer_rate = (len(outer) / statistics.median(turns) for turns in (ours, theirs))
    size = "{} x {}".format(*clips[0].shape[2:0:-1])
    return [size, len(outer), rate, peer_rate, rate / peer_rate, 100 * apart]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path)
    parser.add_argument("--mediapipe", required=True, help="a Python that has mediapipe 0.10.21")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    tracker = LipTracker(load_lip_model()).to(options.device)
    clips = [np.array([f.image for f in read_frames(path, colour=True)]) for path in options.videos]
    enlarged = [np.array([cv2.resize(image, None, fx=4, fy=4) for image in c]) for c in clips[:2]]
    print_table(
        f"Frames a second ({hardware(options.device)})",
        ["Frame", "Frames", "LipTracker", "MediaPipe", "Ratio", "Apart, % of mouth width"],
        [compare(tracker, workload, options.mediapipe) for workload in (clips, enlarged)],
    )


if __name__ == "__main__":
    main()
