"""What a run's models made of each test clip."""

from typing import NamedTuple

from lipread.common.storage import read_json
from lipread.common.word_alignment import Pair, aligned
from lipread.corpora import Clip
from lipread.experiment.runs import Run
from lipread.recognisers import Scores, best


class Prediction(NamedTuple):
    clip: Clip
    label: str
    fold: int
    pairs: list[Pair]  # the words said and read, aligned
    shortfall: float = 0.0  # of the right label's score, below the answer's

    @classmethod
    def of(cls, run: Run, clip: Clip, label: str, fold: int) -> "Prediction":
        return cls(clip, label, fold, aligned(run.words_in(clip.label), run.words_in(label)))

    @classmethod
    def scored(cls, run: Run, clip: Clip, scores: Scores, fold: int) -> "Prediction":
        label = best(scores)
        shortfall = scores[label] - scores.get(clip.label, scores[label])
        return cls.of(run, clip, label, fold)._replace(shortfall=shortfall)

    @property
    def right(self) -> bool:
        return self.label == self.clip.label


def saved_predictions(run: Run) -> list[Prediction]:
    return [
        Prediction.of(run, run.clips[place], label, number)
        for number, fold in enumerate(run.folds)
        for place, label in zip(
            fold.test, read_json(run.result_file(number))["labels"], strict=True
        )
    ]
