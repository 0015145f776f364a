"""The figures of a set of predictions: the content of metrics.json."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from lipread.corpora import Clip
from lipread.reports.statistics import interval
from lipread.runs import Run

Metrics = dict[str, Any]


class Prediction(NamedTuple):
    clip: Clip
    label: str
    fold: int

    @property
    def right(self) -> bool:
        return self.label == self.clip.label


def measure(run: Run, predictions: Sequence[Prediction]) -> Metrics:
    by_speaker = _tally((p.clip.speaker, p.right) for p in predictions)
    trained = [fold.train(run.clips) for fold in run.folds]
    words = [{clip.label for clip in clips} for clips in trained]
    digests = [{clip.digest for clip in clips} for clips in trained]
    speakers = [{clip.speaker for clip in clips} for clips in trained]
    right = sum(p.right for p in predictions)
    confusions = Counter((p.clip.label, p.label) for p in predictions if not p.right)
    return {
        "accuracy": right / len(predictions) if predictions else None,
        "interval": interval([(s["right"], s["clips"]) for s in by_speaker.values()]),
        "right": right,
        "clips": len(predictions),
        "synthetic": run.settings["data"]["name"] == "demo",
        "clips_of_trained_speakers": sum(p.clip.speaker in speakers[p.fold] for p in predictions),
        "clips_trained_on": sum(p.clip.digest in digests[p.fold] for p in predictions),
        "untrained_words": sorted(
            {p.clip.label for p in predictions if p.clip.label not in words[p.fold]}
        ),
        "by_speaker": by_speaker,
        "by_word": _tally((p.clip.label, p.right) for p in predictions),
        "confusions": [
            {"said": said, "read": read, "clips": count}
            for (said, read), count in sorted(
                confusions.items(), key=lambda item: (-item[1], item[0])
            )
        ],
    }


def _tally(outcomes: Iterable[tuple[str, bool]]) -> dict[str, dict[str, Any]]:
    groups = defaultdict(list)
    for name, right in outcomes:
        groups[name].append(right)
    return {
        name: {"accuracy": sum(rights) / len(rights), "right": sum(rights), "clips": len(rights)}
        for name, rights in sorted(groups.items())
    }
