"""The figures of a set of predictions: the content of metrics.json."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from lipread.experiment.predictions import Prediction
from lipread.experiment.runs import Run
from lipread.reports.statistics import interval
from lipread.reports.words import word_errors

Metrics = dict[str, Any]


def measure(run: Run, predictions: Sequence[Prediction], adapted: bool = False) -> Metrics:
    """`accuracy` counts whole clips by their best word, and `answer_accuracy` as `predict` answers.

    Where each clip has one word, `word_error_rate` is 1 less `accuracy`.
    """
    by_speaker = _tally((p.clip.speaker, p.right) for p in predictions)
    words = [run.vocabulary(fold.train(run.clips)) for fold in run.folds]
    seen = [fold.seen(run.clips) for fold in run.folds]
    right = sum(p.right for p in predictions)
    spoken = [(said, read, p.fold) for p in predictions for said, read in p.pairs if said]
    confusions = Counter((said, read) for said, read, _ in spoken if read not in (said, None))
    noise = next((p.clip.noise.facts for p in predictions if p.clip.noise), None)
    return {
        "accuracy": right / len(predictions) if predictions else None,
        "interval": _interval(by_speaker),
        "right": right,
        "clips": len(predictions),
        **_answers(predictions),
        **word_errors([(p.clip.speaker, p.pairs) for p in predictions]),
        "protocol": run.settings["protocol"]["name"],
        "noise": noise,
        "adapted": adapted,
        "synthetic": run.settings["data"]["name"] == "demo",
        "clips_of_trained_speakers": sum(
            p.clip.speaker in seen[p.fold].speakers for p in predictions
        ),
        "clips_trained_on": sum(seen[p.fold].has(p.clip) for p in predictions),
        "untrained_words": sorted({said for said, _, fold in spoken if said not in words[fold]}),
        "by_speaker": by_speaker,
        "by_word": _tally((said, said == read) for said, read, _ in spoken),
        "confusions": [
            {"said": said, "read": read, "clips": count}
            for (said, read), count in sorted(
                confusions.items(), key=lambda item: (-item[1], item[0])
            )
        ],
    }


def connected(metrics: Metrics) -> bool:
    """Whether word error says more than accuracy does, as it does for sentences."""
    return bool(
        metrics["words"] != metrics["clips"] or metrics["insertions"] or metrics["deletions"]
    )


def _answers(predictions: Sequence[Prediction]) -> Metrics:
    if not predictions or any(p.answer is None for p in predictions):
        return dict.fromkeys(["answer_accuracy", "answer_interval", "answered_right", "rejected"])
    outcomes = [(p.clip.speaker, p.answer == p.clip.label) for p in predictions]
    right = sum(right for _, right in outcomes)
    return {
        "answer_accuracy": right / len(predictions),
        "answer_interval": _interval(_tally(outcomes)),
        "answered_right": right,
        "rejected": sum(not p.answer for p in predictions),
    }


def _interval(by_speaker: Metrics) -> list[float] | None:
    return interval([(tally["right"], tally["clips"]) for tally in by_speaker.values()])


def _tally(outcomes: Iterable[tuple[str, bool]]) -> dict[str, dict[str, Any]]:
    groups = defaultdict(list)
    for name, right in outcomes:
        groups[name].append(right)
    return {
        name: {"accuracy": sum(rights) / len(rights), "right": sum(rights), "clips": len(rights)}
        for name, rights in sorted(groups.items())
    }
