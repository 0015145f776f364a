"""Accuracy of the three trackers on speakers left out of training, from a cold start.

python -m benchmarks.track_accuracy FOLDER --models CACHE

FOLDER is laid out as for `lipread train-lips`. Each fold's model is trained once, into CACHE.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

from benchmarks.measure import print_table
from lipread.lips import labelled, load_lip_model, save_lip_model
from lipread.media import read_frames
from tracking import LipModel, LipTracker, PaperTracker, Snake, contour_error, height_of
from tracking.contours import corners_of, width_of
from tracking.learning import STEPS, train_lip_model

FOLDS = 5


def model_without(speakers: list[str], clips: list[Path], cache: Path) -> LipModel:
    path = cache / f"without-{'-'.join(speakers)}.safetensors"
    if not path.exists():
        rng = np.random.default_rng(0)
        corpus = labelled.read_lip_corpus([c for c in clips if c.parent.name not in speakers], rng)
        rendered = labelled.rendered_examples(STEPS, rng)
        save_lip_model(train_lip_model([*corpus.speakers.values()], rendered), path)
    return load_lip_model(path)


def score(model: LipModel, clip: Path) -> dict[str, tuple[float, float]]:
    """For each tracker, the mean error in percent and the correlation of the mouth's height."""
    outer, inner, usable = map(torch.from_numpy, labelled.read_contours(clip.with_suffix(".npz")))
    frames = list(read_frames(clip))
    track = LipTracker(model)(frames)
    # The other two cannot find a mouth, so they start from the corners that this one found.
    start = corners_of(torch.from_numpy(track.outer[:1]))
    images = torch.from_numpy(np.array([frame.image for frame in frames]))[None]
    pairs = {
        "Snake": (Snake()(images, start)[0], outer),
        "PaperTracker": (PaperTracker(model.outlines)(images, start)[0], outer),
        "LipTracker": (torch.from_numpy(track.outer), outer),
        "LipTracker, inner contour": (torch.from_numpy(track.inner), inner),
    }
    scores = {}
    for name, (found, truth) in pairs.items():
        error = contour_error(found, truth) * width_of(truth) / width_of(outer)
        heights = torch.stack([height_of(found), height_of(truth)])[:, usable]
        scores[name] = 100 * float(error[usable].mean()), float(heights.corrcoef()[0, 1])
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", type=Path, required=True)
    options = parser.parse_args()
    options.models.mkdir(parents=True, exist_ok=True)
    clips = labelled.find_clips(options.folder)
    speakers = sorted({clip.parent.name for clip in clips})

    results: dict = defaultdict(lambda: defaultdict(list))  # by tracker, then by speaker
    for held_out in (speakers[fold::FOLDS] for fold in range(min(FOLDS, len(speakers)))):
        model = model_without(held_out, clips, options.models)
        for clip in (clip for clip in clips if clip.parent.name in held_out):
            for name, pair in score(model, clip).items():
                results[name][clip.parent.name].append(pair)

    rows = []
    for name, by_speaker in results.items():
        error, correlation = np.mean([np.mean(pairs, 0) for pairs in by_speaker.values()], 0)
        worst = max(error for pairs in by_speaker.values() for error, _ in pairs)
        rows.append([name, error, worst, correlation])
    columns = ["Error, % of mouth width", "Worst clip", "Height correlation"]
    print_table("Averaged by speaker", ["Tracker", *columns], rows)
    rows = [[s, len(pairs), *np.mean(pairs, 0)] for s, pairs in results["LipTracker"].items()]
    print_table("LipTracker", ["Speaker", "Clips", *columns[::2]], rows)


if __name__ == "__main__":
    main()
