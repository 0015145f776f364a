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
        # Reading is slow. So what is unread counts as certain, and is read only if that would win.
        while True:
            pieces = self.best_parting(spans)
            if not (unread := [own for own in pieces if _times(own) not in self.readings]):
                return [*map(self._piece, pieces)]
            self._piece(max(unread, key=len))

    def best_parting(self, spans: list[Span]) -> list[list[Span]]:
        best: dict[int, tuple[float, list[list[Span]]]] = {0: (0, [])}  # by the spans it covers
        for stop in range(1, len(spans) + 1):
            ways = []
            for first, (total, before) in best.items():
                if odds := self.timing.odds(spans, first, stop):
                    own = spans[first:stop]
                    gain = odds * self._confidence(own) * sum(s.end - s.start for s in own)
                    # An unknown piece gains nothing, and the small cost keeps such pieces whole.
                    ways.append((total + gain - 1e-6 * (1 - odds), [*before, own]))
            best[stop] = max(ways, key=lambda way: way[0])
        return best[len(spans)][1]

    def _confidence(self, spans: list[Span]) -> float:
        if _times(spans) not in self.readings:
            return 1
        piece = self._piece(spans)
        return 0 if piece.unknown else piece.found.confidence

    def _piece(self, spans: list[Span]) -> _Piece:
        if (times := _times(spans)) not in self.readings:
            self.readings[times] = self.read(*times)
        return _Piece(spans, self.readings[times])


def parse_whole(
    timing: Timing, spans: Sequence[Span], whole: Hypotheses
) -> list[Hypotheses] | None:
    """The words of a clip, if the hypotheses for all its spans together are enough to tell."""
    parser = Parser(timing, lambda *_: whole)
    parser.readings[_times(spans)] = whole
    if _is_one_word(timing, spans, lambda: whole) or len(parser.best_parting([*spans])) == 1:
        return parser.push([*spans], math.inf, speaking=False)
    return None


def _times(spans: Sequence[Span]) -> tuple[float, float]:
    return spans[0].start, spans[-1].end


def _is_one_word(timing: Timing, spans: Sequence[Span], read: Callable[[], Hypotheses]) -> bool:
    """Whether no parting of these spans could do better, so that none need be read."""
    run = longest_gap(spans) < WORDS.pause
    odds = timing.odds(spans, 0, len(spans))
    return len(spans) == 1 or (run and odds * read().confidence >= timing.unusual)
