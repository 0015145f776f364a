"""Linear against manifold interpolation of the lips, on a manifest's training sentences alone.

python -m benchmarks.sentences_interpolation MANIFEST

Three sevenths of the training sentences are held out in turn, so the result may choose a default.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.measure import print_table
from benchmarks.training import trained, with_interval, word_error, write_manifest
from lipread.common.places import RUNS, default_cache
from lipread.corpora import load_corpus
from lipread.experiment.predictions import saved_predictions
from lipread.experiment.runs import Run
from lipread.features import FeatureCache
from lipread.prediction.model_file import read_model

LIPS_ALONE = "data=manifest", "features=lips", "model=sentences", "protocol=holdout"
HELD_OUT = 3, 0, 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--out", type=Path, default=RUNS / "interpolation", help="for the runs")
    options = parser.parse_args()
    splits, rows = [inner_split(options.manifest, options.out, seventh) for seventh in HELD_OUT], []
    for method in "linear", "manifold":
        settings = *LIPS_ALONE, f"features.interpolation={method}"
        runs = [
            trained(split.with_name(f"{method}-{split.stem}"), split, *settings) for split in splits
        ]
        found = [prediction for run in runs for prediction in saved_predictions(run)]
        rows.append([method, with_interval(*word_error(found)), *refilled(runs[0])])
    columns = "Interpolation", "Word error, %", "Error of dropped frames", "ms a clip"
    print_table("Lips alone, on held-out training sentences", columns, rows)


def inner_split(manifest: Path, folder: Path, seventh: int) -> Path:
    clips = load_corpus({"name": "manifest", "root": manifest}, default_cache())
    training = [clip for clip in clips if clip.split == "train"]
    marked = [(clip, place % 7 == seventh) for place, clip in enumerate(training)]
    return write_manifest(folder / f"{seventh}.csv", marked)


@torch.no_grad()
def refilled(run: Run) -> tuple[float, float]:
    """Drop every other frame and put it back: the error as a share of the frames' size.

    Also the milliseconds of processor time that raising a clip to 100 frames a second takes.
    """
    lips, wrong, size, seconds = read_model(run.model_file(0)).features, 0.0, 0.0, 0.0
    for place in run.folds[0].test:
        clip = next(FeatureCache(default_cache()).batches(lips, [run.clips[place]]))
        x, times = lips.principal(clip.x), clip.times
        kept = replace(clip, x=x[:, ::2], times=times[:, ::2], lengths=(clip.lengths + 1) // 2)
        wrong += float((lips.interpolated(kept, times[:, 1:-1:2]) - x[:, 1:-1:2]).square().sum())
        size += float(x[:, 1:-1:2].square().sum())
        start = time.process_time()
        lips(clip)
        seconds += time.process_time() - start
    return (wrong / size) ** 0.5, 1000 * seconds / len(run.folds[0].test)


if __name__ == "__main__":
    main()
