"""A run's result in use: from a clip, or from frames as they come, to words."""

import math
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.features import FeatureCache, Take
from lipread.prediction.answers import STRICTNESS, Answer, Hypotheses, Word
from lipread.prediction.calibration import Calibration, margins_of
from lipread.prediction.listener import Listener
from lipread.prediction.parsing import parse_whole
from lipread.prediction.pipeline import Pipeline, Reading
from lipread.prediction.timing import Timing
from lipread.recognisers import Scores, pooled


class Result(NamedTuple):
    """What a model makes of a clip with one label."""

    margins: Scores  # of all its speech as one word: the best has 0, whether it is rejected or not
    answer: Answer  # what `predict` gives


class Model:
    """One pipeline, or several folds' pipelines that pool their scores. See `lipread.load`.

    A word is answered if the chance that it is a known one is at least `strictness`.
    """

    def __init__(
        self, pipelines: Sequence[Pipeline], calibration: Calibration | None = None
    ) -> None:
        self.pipelines, self.calibration = pipelines, calibration or Calibration()
        self.features, self.timing = pipelines[0].features, Timing(**pipelines[0].facts["timing"])

    @property
    def words(self) -> list[str]:
        """The words and phrases that it knows."""
        return sorted({word for pipeline in self.pipelines for word in pipeline.words})

    def predict(
        self,
        clip: str | PathLike[str] | Iterable[Any],
        strictness: float = STRICTNESS,
        rate: float | None = None,
    ) -> Answer:
        """Read a video, a folder of frames, a sound file or a `.npy` file, of any length.

        Or read frames: `(time, image)` pairs, or with their `rate` a second, images alone. An image
        is uint8, `(height, width)` in grey or `(height, width, 3)` in RGB.
        """
        if isinstance(clip, str | PathLike):
            return Answer.of(str(clip), [*self.words_in(clip, strictness)])
        listener, words = self.listen(strictness), []
        for number, frame in enumerate(clip):
            if not (rate or isinstance(frame, tuple | list)):
                raise InputError("give frames as (time, image) pairs, or give their rate")
            words += listener.push(number / rate, frame) if rate else listener.push(*frame)
        return Answer.of(None, words + listener.finish())

    def words_in(self, path: str | PathLike[str], strictness: float = STRICTNESS) -> Iterator[Word]:
        """Each word of a file, as soon as it has been read."""
        if (clip := Clip.at(Path(path).expanduser())).missing():
            raise InputError(f"{path}: no such file or folder")
        return Listener(self, strictness, clip.identified()).read()

    def listen(self, strictness: float = STRICTNESS) -> Listener:
        """For frames as they come."""
        return Listener(self, strictness)

    def evaluate(
        self, clips: Sequence[Clip], cache: FeatureCache, adapt: bool = False
    ) -> list[Result]:
        """What `predict` gives for labelled clips, from cached takes where that is the same."""
        readings = zip(*(p.readings(clips, cache, adapt) for p in self.pipelines), strict=True)
        results = []
        for clip, take, own in zip(clips, cache.takes(self.features, clips), readings, strict=True):
            whole = self.hypotheses(take, own)
            if (found := parse_whole(self.timing, take.spans, whole)) is None:
                listener = Listener(self, STRICTNESS, clip)
                listener.given[take.spans[0].start, take.spans[-1].end] = whole
                words = [*listener.read()]
            else:
                words = [word.word(STRICTNESS) for word in found]
            results.append(Result(self._margins(own), Answer.of(str(clip.path), words)))
        return results

    def hypotheses(self, take: Take, readings: Sequence[Reading] = ()) -> Hypotheses:
        """From each pipeline's reading, which it finds if they are not given."""
        readings = readings or [pipeline.reading(take) for pipeline in self.pipelines]
        odds = [reading.known for reading in readings if reading.known is not None]
        known = 1 / (1 + math.exp(-fmean(odds))) if odds else None
        return Hypotheses(self.calibration.chances(self._margins(readings)), known, take.bounds)

    def _margins(self, readings: Sequence[Reading]) -> Scores:
        pairs = zip(readings, self.pipelines, strict=True)
        return pooled([margins_of(own.scores, pipeline.facts["lead"]) for own, pipeline in pairs])
