"""Accuracy of the three trackers on speakers left out of training, from a cold start.

python -m benchmarks.track_accuracy FOLDER PHOTOGRAPHS --models CACHE

The folders are laid out as for `lipread train-lips`. Each fold's model is trained once, into CACHE.
All keep the shipped face finder, which has seen photographs alone.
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
from tracking.learning import Schedule, train_lips

FOLDS = 2
STEPS = 12_000  # fewer than the shipped model had, to keep this short


def model_without(
    speakers: list[str], clips: list[Path], photographs: Path, cache: Path
) -> LipModel:
    path = cache / f"without-{'-'.join(speakers)}.safetensors"
    if not path.exists():
        rng = np.random.default_rng(0)
        corpus = labelled.read_clips([c for c in clips if c.parent.name not in speakers], rng)
        corpus = corpus._replace(
            photographs=labelled.read_photographs(photographs, rng),
            rendered=labelled.rendered_examples(STEPS, rng),
        )
        train_lips(model := load_lip_model(), corpus, Schedule(STEPS))
        save_lip_model(model, path)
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
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--models", type=Path, required=True)
    options = parser.parse_args()
    options.models.mkdir(parents=True, exist_ok=True)
    clips = labelled.find_clips(options.folder)
    speakers = sorted({clip.parent.name for clip in clips})

    results: dict = defaultdict(lambda: defaultdict(list))  # by tracker, then by speaker
    for held_out in (speakers[fold::FOLDS] for fold in range(min(FOLDS, len(speakers)))):
        model = model_without(held_out, clips, options.photographs, options.models)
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
