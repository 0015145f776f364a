"""From spans of speech to words. The recogniser's scores decide which pauses part two words."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lipread.prediction.answers import STRICTNESS, Hypotheses
from lipread.prediction.timing import Timing, longest_gap
from lipread.segments import WORDS, Span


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
        if spans and self.timing.is_speech(spans):
            self.held = self._parsed([span for piece in self.held for span in piece.spans] + spans)
        settled = len(self.held)
        while settled and self._is_open(self.held[settled - 1], now, speaking):
            settled -= 1
        pieces, self.held = self.held[:settled], self.held[settled:]
        since = self.held[0].spans[0].start if self.held else math.inf
        self.readings = {times: h for times, h in self.readings.items() if times[0] >= since}
        return [piece.found for piece in pieces if self._is_word(piece)]

    def _is_open(self, piece: _Piece, now: float, speaking: bool) -> bool:
        rest = 0 if speaking else now - self.held[-1].spans[-1].end
        return rest < self.timing.wait(piece.spans, now, piece.unknown)

    def _is_word(self, piece: _Piece) -> bool:
        if piece.unknown:
            return not self.timing.is_fragment(piece.spans)
        return piece.found.label != ""

    def _parsed(self, spans: list[Span]) -> list[_Piece]:
        if _is_one_word(self.timing, spans, lambda: self._piece(spans).found):
            return [self._piece(spans)]
        best: dict[int, tuple[float, list[_Piece]]] = {0: (0, [])}  # by the spans that it covers
        for stop in range(1, len(spans) + 1):
            ways = []
            for first, (total, before) in best.items():
                if odds := self.timing.odds(spans, first, stop):
                    piece = self._piece(spans[first:stop])
                    speech = sum(span.end - span.start for span in piece.spans)
                    # An unknown piece gains nothing, and the small cost keeps such pieces whole.
                    gain = 0 if piece.unknown else odds * piece.found.confidence * speech
                    ways.append((total + gain - 1e-6 * (1 - odds), [*before, piece]))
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
    if not _is_one_word(timing, spans, lambda: whole):
        return None
    return Parser(timing, lambda *_: whole).push([*spans], math.inf, speaking=False)


def _is_one_word(timing: Timing, spans: Sequence[Span], read: Callable[[], Hypotheses]) -> bool:
    """Whether no parting of these spans could do better, so that none need be read."""
    run = longest_gap(spans) < WORDS.pause
    odds = timing.odds(spans, 0, len(spans))
    return len(spans) == 1 or (run and odds * read().confidence >= timing.unusual)
