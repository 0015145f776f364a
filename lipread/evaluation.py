"""Score a run's saved models again."""

from collections.abc import Sequence
from pathlib import Path

import torch

from lipread.corpora import Clip, checked, load_corpus
from lipread.errors import InputError
from lipread.reader import Reader
from lipread.reports.metrics import Prediction
from lipread.runs import Run
from lipread.terminal import shown


def score_held_out(run: Run, cache: Path, device: torch.device) -> list[Prediction]:
    """Each fold's model on its own test clips, which must not have changed."""
    run.check_finished()
    if run.settings["data"]["name"] == "demo":
        load_corpus(run.settings["data"], cache)  # rendered again if the cache was cleared
    tested = [run.clips[place] for fold in run.folds for place in fold.test]
    for then, now in zip(tested, checked(tested), strict=True):
        if then.digest != now.digest:
            raise InputError(f"{now.path}: the clip has changed since {run.folder} was trained")
    predictions = []
    for number, fold in enumerate(shown(run.folds, "Scoring")):
        reader = Reader.load(run.model_file(number)).to(device)
        clips = [run.clips[place] for place in fold.test]
        best = reader(clips, cache).argmax(1)
        predictions += [
            Prediction(c, reader.words[b], number) for c, b in zip(clips, best, strict=True)
        ]
    return predictions


def score_others(
    run: Run, clips: Sequence[Clip], cache: Path, device: torch.device
) -> list[Prediction]:
    """Any clips, each by the mean of the fairest models that the run has for it."""
    run.check_finished()
    judges = _fairest_folds(run, clips)
    words = sorted({clip.label for clip in run.clips})
    totals, counts = torch.zeros(2, len(clips), len(words))
    for number in shown(sorted(set().union(*judges)), "Scoring"):
        reader = Reader.load(run.model_file(number)).to(device)
        rows = [row for row, folds in enumerate(judges) if number in folds]
        scores = reader([clips[row] for row in rows], cache)
        cells = torch.tensor(rows)[:, None], torch.tensor([words.index(w) for w in reader.words])
        totals[cells] += scores - scores.amax(1, keepdim=True)  # each model has its own units
        counts[cells] += 1
    best = (totals / counts).where(counts > 0, -torch.inf).argmax(1)
    return [
        Prediction(clip, words[b], folds[0])
        for clip, b, folds in zip(clips, best, judges, strict=True)
    ]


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
