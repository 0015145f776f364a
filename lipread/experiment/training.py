"""Train and test the folds of a run."""

import math
import random
import time
from collections import Counter

import torch

from lipread.common.ranks import by_all, by_first, from_each, rank_in, share
from lipread.common.settings import digest_of
from lipread.common.storage import read_json, write_json
from lipread.common.terminal import note, shown
from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.experiment.overlap import most_at_once, overlapped
from lipread.experiment.runs import Run, versions
from lipread.experiment.sharing import shared_batches
from lipread.features import ClipBatch, FeatureCache, Features, build_features
from lipread.prediction.calibration import Calibration
from lipread.prediction.model import Model
from lipread.prediction.model_file import read_model, write_model
from lipread.prediction.pipeline import Pipeline
from lipread.recognisers import Recogniser, best, build_recogniser
from seqbatch.kernels import recording_kernels
from seqbatch.ranks import Group

_MOST_POOLED = 5


def train(
    run: Run,
    cache: FeatureCache,
    device: torch.device,
    only: int | None = None,
    group: Group = None,
) -> bool:
    """Train the folds that are left, or `only` one. Returns whether all are now done.

    The ranks of a `group` share the work. Only the first writes to the run, or gets True.
    """
    if only is not None and only not in range(len(run.folds)):
        raise InputError(f"fold={only}: this run has folds 0 to {len(run.folds) - 1}")
    # Bad settings and bad clips are refused before the folder is claimed, so that the corrected
    # command can use it.
    recogniser = build_recogniser(run.settings["model"], 1, sorted(run.vocabulary(run.clips)))
    features = build_features(run.settings["features"])
    _check_learnable(run)
    left, first = by_first(lambda: _left(run, only), group), rank_in(group) == 0
    if left:
        from_each(lambda: cache.fill(features, _share_to_read(run, only, group)), group)
    by_first(run.begin, group)

    if group is not None and (reason := _unshared(run, features, recogniser, group.size())):
        if not first:
            return False
        note(f"The first rank trains alone, for {reason}. --multirun can share out the folds.")
        group = None
    if first and only is None and len(left) < len(run.folds):
        note(f"Resuming: {len(run.folds) - len(left)} of {len(run.folds)} folds are done.")
    independent = group is None and features.own_generator and recogniser.own_generator
    at_once = most_at_once(len(left), device) if independent else 1
    shared = {}
    if left and group is None and features.shares_fit and recogniser.shares_fit:  # in any order
        shared = shared_batches(features, run.clips, run.folds, cache, device)

    def work(fold: int) -> None:
        _train_fold(run, fold, cache, device, group, shared.get(fold))

    try:
        list(shown(overlapped(work, left, device, at_once), "Training", len(left)))
    except InputError:
        if first and only is None:  # a lone fold may have others at work beside it
            run.give_up()
        raise
    return first and not run.unfinished()


def finish(run: Run) -> None:
    """Write the model for use of a run whose folds are all trained."""
    held_out = []
    for number, fold in enumerate(run.folds):
        known = run.vocabulary(fold.train(run.clips))
        result = read_json(run.result_file(number))
        margins = result.get("margins") or [pair[0] for pair in result.get("opinions", [])]
        pairs = zip((run.clips[place].label for place in fold.test), margins, strict=True)
        held_out += [(label, own) for label, own in pairs if label in known]
    # A fold that tests nothing was trained on everything. Failing that, a few folds pool.
    folds = [number for number, fold in enumerate(run.folds) if not fold.test]
    folds = folds or [*range(0, len(run.folds), math.ceil(len(run.folds) / _MOST_POOLED))]
    pipelines = [read_model(run.model_file(number)).pipelines[0] for number in folds]
    # A model holds one lip model, but a run that was resumed after an upgrade may have used two.
    lip_models = [pipeline.facts["features"].get("lip_model") for pipeline in pipelines]
    pipelines = [p for p, own in zip(pipelines, lip_models, strict=True) if own == lip_models[0]]
    write_model(run.model, Model(pipelines, Calibration.fit(held_out)))


def _left(run: Run, only: int | None) -> list[int]:
    run.check_free()
    folds = range(len(run.folds)) if run.replaces else run.unfinished()
    return [fold for fold in folds if only in (None, fold)]


def _share_to_read(run: Run, fold: int | None, group: Group) -> list[Clip]:
    """This rank's clips. The first clip sets the width for all ranks."""
    clips = list(share(run.clips[1:], group))
    if fold is not None:
        random.Random(fold).shuffle(clips)  # so that jobs side by side find each other's work done
    return [run.clips[0], *clips]


def _unshared(run: Run, features: Features, recogniser: Recogniser, ranks: int) -> str | None:
    """Why the ranks cannot share this run's fits, if they cannot."""
    for key, part in ("model", recogniser), ("features", features):
        if not part.shares_fit:
            return f"{key}={run.settings[key]['name']} cannot share its fit"
    if len(run.clips) - max(len(fold.test) for fold in run.folds) < ranks:
        return "a fold has fewer clips than there are ranks"
    return None


def _check_learnable(run: Run) -> None:
    phrases = [word for clip in run.clips for word in run.words_in(clip.label)]
    if len(set(phrases)) < 2:
        raise InputError(f"every clip is of {phrases[0]!r}; it takes two words to tell apart")
    # Sentences taken as whole phrases give a model of each, and hardly one is said again.
    once = [phrase for phrase, count in Counter(phrases).items() if count == 1 and " " in phrase]
    if 2 * len(once) > len(phrases) and any(fold.test for fold in run.folds):
        raise InputError(
            f"most labels, such as {once[0]!r}, are said only once, and this model learns each "
            "label whole; for sentences use model=sentences or experiment=grid_av"
        )


def _train_fold(
    run: Run,
    number: int,
    cache: FeatureCache,
    device: torch.device,
    group: Group,
    measured: list[ClipBatch] | None,
) -> None:
    start, fold = time.perf_counter(), run.folds[number]
    seed = int(digest_of([run.settings["seed"], number])[:12], 16)
    trained = fold.train(run.clips)
    clips = [run.clips[place] for place in fold.test]
    with recording_kernels() as kernels:
        model = Model([Pipeline.fit(run.settings, trained, seed, cache, device, group, measured)])
        results = by_all(lambda some: model.evaluate(some, cache), clips, group)
    if rank_in(group):
        return
    run.check_free()  # another command may have replaced the run meanwhile
    run.metrics_file.unlink(missing_ok=True)
    write_model(run.model_file(number), model)
    labels, seconds = [best(margins) for margins, _ in results], time.perf_counter() - start
    result = {
        "name": fold.name,
        "seconds": round(seconds, 2),
        "device": str(device),
        "ranks": 1 if group is None else group.size(),
        "kernel": str(kernels),
        "versions": versions(),
        "labels": labels,
        "answers": [answer.label for _, answer in results],
        "margins": [margins for margins, _ in results],
    }
    write_json(run.result_file(number), result)

    right = sum(label == clip.label for label, clip in zip(labels, clips, strict=True))
    outcome = f"{right} of {len(clips)} right" if clips else "trained"
    note(f"Fold {number + 1} of {len(run.folds)}, {fold.name}: {outcome} ({seconds:.1f} s)")
