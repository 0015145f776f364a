"""Train and test the folds of a run."""

import time
from collections import Counter
from pathlib import Path

import torch

from lipread.errors import InputError
from lipread.features import FeatureCache, build_features
from lipread.reader import Reader
from lipread.recognisers import best, build_recogniser
from lipread.reports.files import write_results
from lipread.reports.metrics import Metrics, Prediction
from lipread.runs import Run, versions
from lipread.settings import digest_of
from lipread.storage import read_json, write_json
from lipread.terminal import note, shown
from seqbatch.kernels import kernel_name


def train(run: Run, cache: Path, device: torch.device, only: int | None = None) -> Metrics | None:
    """Train what is left of a run, or `only` one fold. Returns its figures once all are done."""
    if only is not None and only not in range(len(run.folds)):
        raise InputError(f"fold={only}: this run has folds 0 to {len(run.folds) - 1}")
    # Bad settings and bad clips are refused before the folder is claimed, so that the corrected
    # command can use it.
    build_recogniser(run.settings["model"], 1, sorted(run.vocabulary(run.clips)))
    _check_learnable(run)
    features = FeatureCache(build_features(run.settings["features"]), cache)
    run.check_free()
    for _ in features.batches(shown(run.clips, "Reading clips")):
        pass
    run.begin()

    left = [fold for fold in run.unfinished() if only in (None, fold)]
    if only is None and len(left) < len(run.folds):
        note(f"Resuming: {len(run.folds) - len(left)} of {len(run.folds)} folds are done.")
    for fold in shown(left, "Training"):
        _train_fold(run, fold, cache, device)
    return None if run.unfinished() else write_results(run, saved_predictions(run))


def saved_predictions(run: Run) -> list[Prediction]:
    return [
        Prediction.of(run, run.clips[place], label, number)
        for number, fold in enumerate(run.folds)
        for place, label in zip(
            fold.test, read_json(run.result_file(number))["labels"], strict=True
        )
    ]


def _check_learnable(run: Run) -> None:
    """Sentences taken as whole phrases give a model of each, and hardly one is said again."""
    phrases = [word for clip in run.clips for word in run.words_in(clip.label)]
    once = [phrase for phrase, count in Counter(phrases).items() if count == 1 and " " in phrase]
    if 2 * len(once) > len(phrases) and any(fold.test for fold in run.folds):
        raise InputError(
            f"most labels, such as {once[0]!r}, are said only once, and this model learns each "
            "label whole; for sentences use model=sentences or experiment=grid_av"
        )


def _train_fold(run: Run, number: int, cache: Path, device: torch.device) -> None:
    start, fold = time.perf_counter(), run.folds[number]
    seed = int(digest_of([run.settings["seed"], number])[:12], 16)
    reader = Reader.fit(run.settings, fold.train(run.clips), seed, cache, device)
    reader.save(run.model_file(number))
    clips = [run.clips[place] for place in fold.test]
    labels = [best(scores) for scores in reader(clips, cache)]
    seconds = round(time.perf_counter() - start, 2)
    result = {"name": fold.name, "seconds": seconds, "device": str(device)}
    result |= {"kernel": kernel_name(device), "versions": versions(), "labels": labels}
    write_json(run.result_file(number), result)

    right = sum(label == clip.label for label, clip in zip(labels, clips, strict=True))
    outcome = f"{right} of {len(clips)} right" if clips else "trained"
    note(f"Fold {number + 1} of {len(run.folds)}, {fold.name}: {outcome} ({seconds:.1f} s)")
