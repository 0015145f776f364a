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
    """`accuracy` counts whole clips. Where each has one word, `word_error_rate` is 1 less that."""
    by_speaker = _tally((p.clip.speaker, p.right) for p in predictions)
    trained = [fold.train(run.clips) for fold in run.folds]
    words = [run.vocabulary(clips) for clips in trained]
    digests = [{clip.digest for clip in clips} for clips in trained]
    speakers = [{clip.speaker for clip in clips} for clips in trained]
    right = sum(p.right for p in predictions)
    spoken = [(said, read, p.fold) for p in predictions for said, read in p.pairs if said]
    confusions = Counter((said, read) for said, read, _ in spoken if read not in (said, None))
    noise = next((p.clip.noise.facts for p in predictions if p.clip.noise), None)
    return {
        "accuracy": right / len(predictions) if predictions else None,
        "interval": interval([(s["right"], s["clips"]) for s in by_speaker.values()]),
        "right": right,
        "clips": len(predictions),
        **word_errors([(p.clip.speaker, p.pairs) for p in predictions]),
        "noise": noise,
        "adapted": adapted,
        "synthetic": run.settings["data"]["name"] == "demo",
        "clips_of_trained_speakers": sum(p.clip.speaker in speakers[p.fold] for p in predictions),
        "clips_trained_on": sum(p.clip.digest in digests[p.fold] for p in predictions),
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


def _tally(outcomes: Iterable[tuple[str, bool]]) -> dict[str, dict[str, Any]]:
    groups = defaultdict(list)
    for name, right in outcomes:
        groups[name].append(right)
    return {
        name: {"accuracy": sum(rights) / len(rights), "right": sum(rights), "clips": len(rights)}
        for name, rights in sorted(groups.items())
    }
