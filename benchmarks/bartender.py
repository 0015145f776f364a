"""The setting of the second paper's bartender task on MIRACL: one speaker, four words, lips alone.

python -m benchmarks.bartender MIRACL

Each speaker is a task of their own, with an HMM for each word as in the paper.
A word's first seven takes train it and the last three test it.
"""

import argparse
from pathlib import Path

from benchmarks.measure import print_table
from benchmarks.training import trained, with_interval, word_error, write_manifest
from lipread.common.places import RUNS, default_cache
from lipread.corpora import Clip, load_corpus
from lipread.experiment.predictions import saved_predictions

WORDS = "Begin", "Choose", "Connection", "Navigation"  # the corpus's first four
TRAINING_TAKES = 7
FEATURES = {"Ten components of 24 × 16 pixels": "pixels", "The default": "appearance"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--out", type=Path, default=RUNS / "bartender", help="for the runs")
    options = parser.parse_args()
    clips = load_corpus({"name": "miracl", "root": options.root}, default_cache())
    speakers = sorted({clip.speaker for clip in clips})
    manifests = [task(clips, speaker, options.out) for speaker in speakers]
    rows = []
    for title, features in FEATURES.items():
        settings = ["data=manifest", "protocol=holdout", "model=hmm", f"features={features}"]
        settings += ["features.components=10"] * (features == "pixels")
        runs = [trained(file.parent / features, file, *settings) for file in manifests]
        found = [saved_predictions(run) for run in runs]
        every = [prediction for own in found for prediction in own]
        wrong, perfect = (
            sum(not p.right for p in every),
            sum(all(p.right for p in own) for own in found),
        )
        error = with_interval(*word_error(every))
        rows.append([title, error, f"{wrong} of {len(every)}", f"{perfect} of {len(found)}"])
    columns = "Features", "Error, %", "Clips wrong", "Speakers with no error"
    print_table("MIRACL, one speaker at a time, four words", columns, rows)


def task(clips: list[Clip], speaker: str, folder: Path) -> Path:
    own = [clip for clip in clips if clip.speaker == speaker and clip.label in WORDS]
    marked = [(clip, int(clip.path.name) > TRAINING_TAKES) for clip in own]
    return write_manifest(folder / speaker / "clips.csv", marked)


if __name__ == "__main__":
    main()
