"""Score a run's saved models again."""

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
from lipread.prediction.model_file import read_model
from lipread.recognisers import Scores, pooled
from lipread.sound.noise import Noise


def score_held_out(
    run: Run, cache: Path, device: torch.device, noise: Noise | None = None, adapt: bool = False
) -> list[Prediction]:
    """Each fold's model on its own test clips, which must not have changed."""
    run.check_finished()
    _check_unheard(run, noise)
    if run.settings["data"]["name"] == "demo":
        load_corpus(run.settings["data"], cache)  # rendered again if the cache was cleared
    tested = [run.clips[place] for fold in run.folds for place in fold.test]
    for then, now in zip(tested, tested and checked(tested), strict=True):
        if then != now:
            raise InputError(f"{now.path}: the clip has changed since {run.folder} was trained")
    predictions = []
    for number, fold in enumerate(shown(run.folds, "Scoring")):
        (pipeline,) = read_model(run.model_file(number), device).pipelines
        clips = [replace(run.clips[place], noise=noise) for place in fold.test]
        for clip, scores in zip(clips, pipeline(clips, FeatureCache(cache), adapt), strict=True):
            predictions.append(Prediction.scored(run, clip, scores, number))
    return predictions


def score_others(
    run: Run,
    clips: Sequence[Clip],
    cache: Path,
    device: torch.device,
    noise: Noise | None = None,
    adapt: bool = False,
) -> list[Prediction]:
    """Any clips, each by the mean of the fairest models that the run has for it."""
    run.check_finished()
    _check_unheard(run, noise)
    clips = [replace(clip, noise=noise) for clip in clips]
    judges = _fairest_folds(run, clips)
    scored: list[list[Scores]] = [[] for _ in clips]
    for number in shown(sorted(set().union(*judges)), "Scoring"):
        (pipeline,) = read_model(run.model_file(number), device).pipelines
        rows = [row for row, folds in enumerate(judges) if number in folds]
        found = pipeline([clips[row] for row in rows], FeatureCache(cache), adapt)
        for row, scores in zip(rows, found, strict=True):
            scored[row].append(scores)
    return [
        Prediction.scored(run, clip, pooled(several), folds[0])
        for clip, several, folds in zip(clips, scored, judges, strict=True)
    ]


def _check_unheard(run: Run, noise: Noise | None) -> None:
    """A run's own clips talk over each other in training, so they cannot be a test's noise."""
    own = {digest for clip in run.clips for digest in (clip.digest, clip.sound_digest)}
    if noise and noise.recordings and own.intersection(noise.recordings.digests):
        raise InputError(f"{noise.source}: it holds clips of {run.folder}; test with other noise")


def _fairest_folds(run: Run, clips: Sequence[Clip]) -> list[list[int]]:
    """Folds that never saw a clip come first; then those that never saw its speaker.

    Among those, a model of all the clips stands for the folds that estimate it.
    """
    seen = [
        ({clip.digest for clip in trained}, {clip.speaker for clip in trained})
        for trained in (fold.train(run.clips) for fold in run.folds)
    ]
    judges = []
    for clip in clips:
        ranks = [
            (clip.digest in digests, clip.speaker in speakers, bool(fold.test))
            for (digests, speakers), fold in zip(seen, run.folds, strict=True)
        ]
        judges.append([number for number, rank in enumerate(ranks) if rank == min(ranks)])
    return judges
