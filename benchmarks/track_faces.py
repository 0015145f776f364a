"""How often the mouth is found in photographs of new people, and how well, by group.

python -m benchmarks.track_faces FOLDER

FOLDER.npz has `names` and `outer`, as for `lipread train-lips`, and each one's `view` (front,
smile, left or right) and `ethnicity`. Found means within a tenth of the mouth's width.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from benchmarks.measure import print_table
from lipread.lips import load_lip_model
from lipread.lips.store import SHIPPED_MODEL
from lipread.media import read_frames
from tracking import LipTracker, NoMouthError, contour_error


def error_of(tracker: LipTracker, photograph: Path, outer: np.ndarray) -> float:
    """In percent of the mouth's width; infinite if the photograph is refused."""
    try:
        found = tracker(read_frames(photograph)).outer[0]
    except NoMouthError:
        return np.inf
    return 100 * float(contour_error(torch.from_numpy(found), torch.from_numpy(outer).float()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", type=Path, default=SHIPPED_MODEL)
    options = parser.parse_args()
    tracker = LipTracker(load_lip_model(options.model))
    labels = np.load(options.folder.with_suffix(".npz"))
    pairs = zip(labels["names"], labels["outer"], strict=True)
    errors = np.array([error_of(tracker, options.folder / f"{n}.jpg", outer) for n, outer in pairs])

    turned, ethnicity = np.isin(labels["view"], ["left", "right"]), labels["ethnicity"]
    groups = {name: ethnicity == name for name in np.unique(ethnicity)} | {"all": True}
    rows = []
    for name, chosen in groups.items():
        parts = errors[chosen & ~turned], errors[chosen & turned]
        figures = [(len(part), 100 * np.mean(part < 10), np.median(part)) for part in parts]
        rows.append([name, *figures[0], *figures[1]])
    columns = ["Found, %", "Median error, %"]
    print_table("Refusals count as errors", ["", "Facing", *columns, "Turned", *columns], rows)


if __name__ == "__main__":
    main()
