"""What a model gives its user."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

GAP = "?"  # in an answer's label, for speech that is none of the known words
STRICTNESS = 0.5
_CANDIDATES = 3


class Hypotheses(NamedTuple):
    """What one segment may be."""

    chances: dict[str, float]  # of each label if a known one was said, the likeliest first
    known: float | None  # the chance that one was; None for a model of sentences
    bounds: tuple[float, float]

    @property
    def label(self) -> str:
        return next(iter(self.chances))

    @property
    def confidence(self) -> float:
        """That the likeliest label is right."""
        return max(self.chances.values()) * (1 if self.known is None else self.known)

    def word(self, strictness: float) -> "Word":
        label, (start, end) = self.label, (round(t, 3) for t in self.bounds)
        if self.known is None:
            return Word(label, None, {}, start, end, None)
        likeliest = list(self.chances.items())[:_CANDIDATES]
        candidates = {word: self.known * chance for word, chance in likeliest}
        if self.known < strictness:
            return Word(None, None, candidates, start, end, self.known)
        return Word(label, candidates[label], candidates, start, end, self.known)


@dataclass(frozen=True)
class Word:
    """One word, phrase or sentence of a recording."""

    label: str | None  # None: none of the model's words
    confidence: float | None  # that the label is right; None if there is none, or for a sentence
    candidates: dict[str, float]  # the likeliest words with their confidences, even if none fits
    start: float  # seconds, on the clock of the frames
    end: float
    known: float | None  # the chance that it is any of the model's words


@dataclass(frozen=True)
class Answer:
    """All that was said in a clip."""

    path: str | None
    label: str | None  # the words in order, with "?" for each unknown one; None if none is known
    confidence: float | None  # that the likeliest reading of every word is right
    words: list[Word]  # empty if nothing was said

    @classmethod
    def of(cls, path: str | None, words: list[Word]) -> "Answer":
        if not any(word.label for word in words):
            return cls(path, None, None, words)
        sure = [max(word.candidates.values()) for word in words if word.candidates]
        label = " ".join(word.label or GAP for word in words)
        return cls(path, label, prod(sure) if sure else None, words)
