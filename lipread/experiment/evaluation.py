"""Score a run's saved models again."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from lipread.common.terminal import shown
from lipread.corpora import Clip, checked, load_corpus
from lipread.errors import InputError
from lipread.experiment.predictions import Prediction
from lipread.experiment.runs import Run
from lipread.features import FeatureCache
from lipread.prediction.calibration import Calibration
from lipread.prediction.model import Model
from lipread.prediction.model_file import read_model
from lipread.sound.noise import Noise

Panel = tuple[int, ...]  # the folds that score a clip together


def score_held_out(
    run: Run, cache: Path, device: torch.device, noise: Noise | None = None, adapt: bool = False
) -> list[Prediction]:
    """Each fold's model on its own test clips, which must not have changed."""
    run.check_finished()
    if run.settings["data"]["name"] == "demo":
        load_corpus(run.settings["data"], cache)  # rendered again if the cache was cleared
    clips = [run.clips[place] for fold in run.folds for place in fold.test]
    for then, now in zip(clips, clips and checked(clips), strict=True):
        if then != now:
            raise InputError(f"{now.path}: the clip has changed since {run.folder} was trained")
    panels: list[Panel] = [(number,) for number, fold in enumerate(run.folds) for _ in fold.test]
    return _scored(run, clips, panels, Calibration(), cache, device, noise, adapt)


def score_others(
    run: Run,
    clips: Sequence[Clip],
    cache: Path,
    device: torch.device,
    noise: Noise | None = None,
    adapt: bool = False,
) -> list[Prediction]:
    """Any clips, each by the fairest models that the run has for it, calibrated as in `predict`."""
    run.check_finished()
    calibration = read_model(run.folder).calibration
    return _scored(run, clips, _fairest_folds(run, clips), calibration, cache, device, noise, adapt)


def _scored(
    run: Run,
    clips: Sequence[Clip],
    panels: list[Panel],
    calibration: Calibration,
    cache: Path,
    device: torch.device,
    noise: Noise | None,
    adapt: bool,
) -> list[Prediction]:
    # A run's own clips talk over each other in training, so they cannot be a test's noise.
    own = {digest for clip in run.clips for digest in (clip.digest, clip.sound_digest)}
    if noise and noise.recordings and own.intersection(noise.recordings.digests):
        raise InputError(f"{noise.source}: it holds clips of {run.folder}; test with other noise")
    store, rows_of, predictions = FeatureCache(cache, gigabytes=math.inf), defaultdict(list), {}
    for row, panel in enumerate(panels):
        rows_of[panel].append(row)
    for panel, rows in shown(rows_of.items(), "Scoring"):
        pipelines = [read_model(run.model_file(fold), device).pipelines[0] for fold in panel]
        tested = [replace(clips[row], noise=noise) for row in rows]
        results = Model(pipelines, calibration).evaluate(tested, store, adapt)
        for row, clip, result in zip(rows, tested, results, strict=True):
            predictions[row] = Prediction.scored(run, clip, result, panel[0])
    return [predictions[row] for row in range(len(clips))]


def _fairest_folds(run: Run, clips: Sequence[Clip]) -> list[Panel]:
    """Folds that never saw a clip come first; then those that never saw its speaker.

    Among those, a model of all the clips stands for the folds that estimate it.
    """
    seen, panels = [fold.seen(run.clips) for fold in run.folds], []
    for clip in clips:
        ranks = [
            (own.has(clip), clip.speaker in own.speakers, bool(fold.test))
            for own, fold in zip(seen, run.folds, strict=True)
        ]
        least = min(ranks)
        panels.append(tuple(number for number, rank in enumerate(ranks) if rank == least))
    return panels
