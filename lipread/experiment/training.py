"""Train and test the folds of a run."""

import math
import random
import time
from collections import Counter
from itertools import starmap
from pathlib import Path

import torch

from lipread.common.ranks import by_all, by_first, from_each, rank_in, share
from lipread.common.settings import digest_of
from lipread.common.storage import read_json, write_json
from lipread.common.terminal import note, shown
from lipread.errors import InputError
from lipread.experiment.runs import Run, versions
from lipread.features import FeatureCache, build_features
from lipread.prediction.calibration import Calibration, Opinion
from lipread.prediction.model_file import write_model
from lipread.prediction.pipeline import Pipeline
from lipread.recognisers import Recogniser, best, build_recogniser
from seqbatch.kernels import kernel_name
from seqbatch.ranks import Group

_MOST_POOLED = 5


def train(
    run: Run, cache: Path, device: torch.device, only: int | None = None, group: Group = None
) -> bool:
    """Train what is left of a run, or `only` one fold. Returns whether all are now done.

    The ranks of a `group` share the work. Only the first writes to the run, or gets True.
    """
    if only is not None and only not in range(len(run.folds)):
        raise InputError(f"fold={only}: this run has folds 0 to {len(run.folds) - 1}")
    # Bad settings and bad clips are refused before the folder is claimed, so that the corrected
    # command can use it.
    recogniser = build_recogniser(run.settings["model"], 1, sorted(run.vocabulary(run.clips)))
    _check_learnable(run)
    features = FeatureCache(build_features(run.settings["features"]), cache)
    by_first(lambda: _check_resumable(run), group)
    from_each(lambda: _read(run, features, only, group), group)
    by_first(run.begin, group)

    left = [fold for fold in by_first(run.unfinished, group) if only in (None, fold)]
    first = rank_in(group) == 0
    if group is not None and (reason := _unshared(run, features, recogniser, group.size())):
        if not first:
            return False
        note(
            f"The first rank trains alone, for {reason}. Jobs can share the folds: see --multirun."
        )
        group = None
    if first and only is None and len(left) < len(run.folds):
        note(f"Resuming: {len(run.folds) - len(left)} of {len(run.folds)} folds are done.")
    try:
        for fold in shown(left, "Training"):
            _train_fold(run, fold, cache, device, group)
    except InputError:
        if first and only is None:  # a lone fold may have others at work beside it
            run.give_up()
        raise
    if not first or run.unfinished():
        return False
    finish(run)
    return True


def finish(run: Run) -> None:
    """Write the model for use of a run whose folds are all trained."""
    held_out = []
    for number, fold in enumerate(run.folds):
        known = run.vocabulary(fold.train(run.clips))
        opinions = read_json(run.result_file(number)).get("opinions", [])
        labels = (run.clips[place].label for place in fold.test)
        pairs = zip(labels, starmap(Opinion, opinions), strict=False)
        held_out += [(label, opinion) for label, opinion in pairs if label in known]
    # A fold that tests nothing was trained on everything. Failing that, a few folds pool.
    folds = [number for number, fold in enumerate(run.folds) if not fold.test]
    folds = folds or [*range(0, len(run.folds), math.ceil(len(run.folds) / _MOST_POOLED))]
    write_model(run.model, [*map(run.model_file, folds)], Calibration.fit(held_out))


def _read(run: Run, features: FeatureCache, fold: int | None, group: Group) -> None:
    """Measure this rank's clips into the cache. The first clip sets the width for all ranks."""
    clips = list(share(run.clips[1:], group))
    if fold is not None:
        random.Random(fold).shuffle(clips)  # so that jobs side by side find each other's work done
    for _ in features.batches(shown([run.clips[0], *clips], "Reading clips")):
        pass


def _unshared(run: Run, features: FeatureCache, recogniser: Recogniser, ranks: int) -> str | None:
    """Why the ranks cannot share this run's fits, if they cannot."""
    for key, part in ("model", recogniser), ("features", features.features):
        if not part.shares_fit:
            return f"{key}={run.settings[key]['name']} cannot share its fit"
    if len(run.clips) - max(len(fold.test) for fold in run.folds) < ranks:
        return "a fold has fewer clips than there are ranks"
    return None


def _check_resumable(run: Run) -> None:
    """New folds must not join ones that were trained on another version of the features."""
    run.check_free()
    if done := set(range(len(run.folds))).difference(run.unfinished()):
        Pipeline.load(run.model_file(min(done)))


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


def _train_fold(run: Run, number: int, cache: Path, device: torch.device, group: Group) -> None:
    start, fold = time.perf_counter(), run.folds[number]
    seed = int(digest_of([run.settings["seed"], number])[:12], 16)
    reader = Pipeline.fit(run.settings, fold.train(run.clips), seed, cache, device, group)
    clips = [run.clips[place] for place in fold.test]
    opinions = by_all(lambda some: [*map(reader.opinion, reader(some, cache))], clips, group)
    labels = [best(opinion.margins) for opinion in opinions]
    if rank_in(group):
        return
    reader.save(run.model_file(number))
    seconds = round(time.perf_counter() - start, 2)
    result = {"name": fold.name, "seconds": seconds, "device": str(device)}
    result |= {"ranks": 1 if group is None else group.size()}
    result |= {"kernel": kernel_name(device), "versions": versions(), "labels": labels}
    write_json(run.result_file(number), result | {"opinions": opinions})

    right = sum(label == clip.label for label, clip in zip(labels, clips, strict=True))
    outcome = f"{right} of {len(clips)} right" if clips else "trained"
    note(f"Fold {number + 1} of {len(run.folds)}, {fold.name}: {outcome} ({seconds:.1f} s)")
