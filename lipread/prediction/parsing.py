"""From spans of speech to words. The recogniser's scores decide which pauses part two words."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

import numpy as np

from lipread.prediction.answers import STRICTNESS, Hypotheses
from lipread.segments import WORDS, Span

_SLOWER = 2  # how many times as long as in training a phrase, or a pause in one, may last
_PATIENCE = 0.8  # seconds for which the rest of a phrase is awaited after a piece that is no word
_FRAGMENT = 0.4  # of the shortest or faintest take: an unknown stir below that is no word at all


class Timing(NamedTuple):
    """How the training takes were spoken. The defaults join nothing and drop nothing."""

    shortest: float = 0.0  # seconds
    longest: float = 0.0
    pause: float = 0.0  # the longest that some phrase usually holds
    peak: float = 0.0  # of the faintest takes
    unusual: float = (
        0.7  # the odds of words with less of a pause between, or of one with more within
    )

    @classmethod
    def fit(cls, takes: Iterable[tuple[str, Sequence[Span]]]) -> "Timing":
        """From each take's label and spans."""
        by_word = defaultdict(list)
        for label, spans in takes:
            pause = max((b.start - a.end for a, b in pairwise(spans)), default=0.0)
            by_word[label].append(
                (spans[-1].end - spans[0].start, pause, max(s.peak for s in spans))
            )
        usual = [[*map(median_low, zip(*rows, strict=True))] for rows in by_word.values()]
        longest, pause, _ = np.max(usual, 0).tolist()
        shortest, _, peak = np.quantile(np.concatenate([*by_word.values()]), 0.05, 0).tolist()
        return cls(shortest, longest, pause, peak)


class _Piece(NamedTuple):
    spans: list[Span]
    found: Hypotheses

    @property
    def unknown(self) -> bool:
        return self.found.known is not None and self.found.known < STRICTNESS


class Parser:
    """Takes spans as they end. `read` gives the hypotheses for the speech between two times.

    Of all the ways to join neighbouring spans, it takes the one that is expected to get the most
    speech right. A word is held back only while more speech could yet join it.
    """

    def __init__(self, timing: Timing, read: Callable[[float, float], Hypotheses]) -> None:
        self.timing, self.read = timing, read
        self.held: list[_Piece] = []
        self.readings: dict[tuple[float, float], Hypotheses] = {}

    def push(self, spans: list[Span], now: float, speaking: bool) -> list[Hypotheses]:
        """The words that are settled at the time `now`, which is infinite at the end."""
        if spans and max(span.peak for span in spans) >= min(1, _FRAGMENT * self.timing.peak):
            self.held = self._parsed([span for piece in self.held for span in piece.spans] + spans)
        settled = len(self.held)
        while settled and self._is_open(settled - 1, now, speaking):
            settled -= 1
        pieces, self.held = self.held[:settled], self.held[settled:]
        if not self.held:
            self.readings = {}
        return [piece.found for piece in pieces if self._is_word(piece)]

    def _is_open(self, number: int, now: float, speaking: bool) -> bool:
        piece, rest = self.held[number], now - self.held[-1].spans[-1].end
        wait = max(
            _SLOWER * self.timing.pause * (self.timing.pause > WORDS.pause),
            _PATIENCE * piece.unknown,
        )
        fits = now - piece.spans[0].start < _SLOWER * self.timing.longest + WORDS.pause
        return fits and wait > 0 and (speaking or rest < wait)

    def _is_word(self, piece: _Piece) -> bool:
        if not piece.unknown:
            return "" not in piece.found.chances
        seconds = piece.spans[-1].end - piece.spans[0].start
        peak = max(span.peak for span in piece.spans)
        return seconds >= _FRAGMENT * self.timing.shortest and peak >= _FRAGMENT * self.timing.peak

    def _parsed(self, spans: list[Span]) -> list[_Piece]:
        gaps = [b.start - a.end for a, b in pairwise(spans)]
        breaks = [True, *(gap >= WORDS.pause for gap in gaps), True]  # before each span, and after

        def odds(first: int, stop: int) -> float:
            """Of these spans being one word, before they are read."""
            longest = max(gaps[first : stop - 1], default=0)
            run = breaks[first] and breaks[stop] and longest < WORDS.pause
            seconds = spans[stop - 1].end - spans[first].start
            if not run and stop - first > 1 and seconds > _SLOWER * self.timing.longest:
                return 0
            usual = breaks[first] and breaks[stop] and longest < max(WORDS.pause, self.timing.pause)
            return 1 if usual else self.timing.unusual

        best: dict[int, tuple[float, list[_Piece]]] = {0: (0, [])}
        if not any(breaks[1:-1]) and _beats_parting(self.timing, self._piece(spans).found):
            return [self._piece(spans)]
        for stop in range(1, len(spans) + 1):
            ways = []
            for first in (first for first in best if odds(first, stop)):
                piece, (total, before) = self._piece(spans[first:stop]), best[first]
                speech = sum(span.end - span.start for span in piece.spans)
                # An unknown piece gains nothing, and the small cost keeps such pieces whole.
                gain = odds(first, stop) * piece.found.confidence * (not piece.unknown) * speech
                ways.append((total + gain + 1e-6 * (odds(first, stop) - 1), [*before, piece]))
            if ways:
                best[stop] = max(ways, key=lambda way: way[0])
        return best[len(spans)][1]

    def _piece(self, spans: list[Span]) -> _Piece:
        if (times := (spans[0].start, spans[-1].end)) not in self.readings:
            self.readings[times] = self.read(*times)
        return _Piece(spans, self.readings[times])


def parse_whole(
    timing: Timing, spans: Sequence[Span], whole: Hypotheses
) -> list[Hypotheses] | None:
    """The words of a clip, if the hypotheses for all its spans together are enough to tell."""
    run = all(b.start - a.end < WORDS.pause for a, b in pairwise(spans))
    if len(spans) > 1 and not (run and _beats_parting(timing, whole)):
        return None
    return Parser(timing, lambda *_: whole).push([*spans], math.inf, speaking=False)


def _beats_parting(timing: Timing, run: Hypotheses) -> bool:
    """Whether a run of spans is so surely one word that its parts need not be read."""
    return run.confidence >= timing.unusual
