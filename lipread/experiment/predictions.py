"""What a run's models made of each test clip."""

from typing import NamedTuple

from lipread.common.storage import read_json
from lipread.common.word_alignment import Pair, aligned
from lipread.corpora import Clip
from lipread.experiment.runs import Run
from lipread.prediction.model import Result
from lipread.recognisers import best


class Prediction(NamedTuple):
    clip: Clip
    label: str  # the best word or sentence, with none rejected
    fold: int
    pairs: list[Pair]  # the words said and read, aligned
    answer: str | None = None  # `predict`'s, or "" if it gives none. Format 1 did not record it
    shortfall: float = 0.0  # of the right label's margin, below the best's

    @classmethod
    def of(cls, run: Run, clip: Clip, label: str, fold: int) -> "Prediction":
        return cls(clip, label, fold, aligned(run.words_in(clip.label), run.words_in(label)))

    @classmethod
    def scored(cls, run: Run, clip: Clip, result: Result, fold: int) -> "Prediction":
        margins, answer = result
        shortfall = max(margins.values()) - margins.get(clip.label, min(margins.values()))
        prediction = cls.of(run, clip, best(margins), fold)
        return prediction._replace(answer=answer.label or "", shortfall=shortfall)

    @property
    def right(self) -> bool:
        return self.label == self.clip.label


def saved_predictions(run: Run) -> list[Prediction]:
    predictions = []
    for number, fold in enumerate(run.folds):
        result = read_json(run.result_file(number))
        answers = [answer or "" for answer in result.get("answers", [])] or [None] * len(fold.test)
        for place, label, answer in zip(fold.test, result["labels"], answers, strict=True):
            prediction = Prediction.of(run, run.clips[place], label, number)
            predictions.append(prediction._replace(answer=answer))
    return predictions
