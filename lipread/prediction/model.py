"""A run's result in use: from a clip to the words in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from math import prod
from pathlib import Path
from statistics import fmean

from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.features.batches import ClipBatch
from lipread.prediction.calibration import Calibration
from lipread.prediction.pipeline import Pipeline
from lipread.recognisers import best, pooled

_CANDIDATES = 3
_SLOWER = 1.3  # how much longer than usual a phrase may last, and still be kept in one piece


@dataclass(frozen=True)
class Word:
    """What was said between two pauses."""

    label: str | None  # None: none of the model's words
    confidence: float | None  # that it is right, if a known word was said; None for a sentence
    candidates: dict[str, float]  # the likeliest words with their confidences, even if none fits
    start: float  # seconds from the clip's first frame
    end: float


@dataclass(frozen=True)
class Answer:
    path: str
    label: str | None  # the known words in order, with spaces between; None if there are none
    confidence: float | None  # that all of them are right
    words: list[Word]  # empty if nothing was said


class Model:
    """One reader, or several folds' readers that pool their opinions. See `lipread.load`."""

    def __init__(self, readers: Sequence[Pipeline], calibration: Calibration) -> None:
        self.readers, self.calibration = readers, calibration

    @property
    def words(self) -> list[str]:
        return sorted({word for reader in self.readers for word in reader.words})

    def predict(self, path: str | Path) -> Answer:
        """Read a video, a folder of frames, a sound file or a `.npy` file."""
        clip = Clip(Path(path).expanduser())
        if clip.missing():
            raise InputError(f"{path}: no such file or folder")
        first = self.readers[0]
        first.features.check(clip)
        longest = _SLOWER * first.facts.get("longest", 0)
        utterances = first.features.utterances(clip.identified(), longest)
        words = []
        for start, end, batch in utterances:
            if batch.x.shape[2] != (width := first.facts["measured"]):
                raise InputError(f"{path}: {batch.x.shape[2]} features a frame, not {width}")
            words.append(Word(*self._read(batch), round(start, 3), round(end, 3)))
        known = [word for word in words if word.label]
        sure = [word.confidence for word in known if word.confidence is not None]
        label = " ".join(word.label for word in known if word.label) or None
        return Answer(str(path), label, prod(sure) if sure else None, words)

    def _read(self, batch: ClipBatch) -> tuple[str | None, float | None, dict[str, float]]:
        opinions = [reader.opinion(reader.scores(batch)[0]) for reader in self.readers]
        margins = pooled([opinion.margins for opinion in opinions])
        label = best(margins)
        familiar = [o.familiarity for o in opinions if o.familiarity is not None]
        if not familiar:
            return label or None, None, {}
        confidences = self.calibration.confidences(margins)
        candidates = dict(islice(confidences.items(), _CANDIDATES))
        if not self.calibration.accepts(fmean(familiar)):
            return None, None, candidates
        return label, confidences[label], candidates
