"""How long the training takes and their pauses were, and so which spans may be one word."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

import numpy as np

from lipread.segments import WORDS, Span
from lipread.segments.pauses import joined

_SLOWER = 2  # how many times as long as in training a phrase, or a pause in one, may last
_PATIENCE = 0.8  # seconds for which the rest of a phrase is awaited after a piece that is no word
_SHORT, _FAINT = 0.6, 0.4  # of the least takes: an unknown stir below either is no word at all


class Timing(NamedTuple):
    """In seconds. The defaults join nothing and drop nothing."""

    shortest: float = 0.0
    longest: float = 0.0
    pause: float = 0.0  # the longest that some phrase usually holds
    peak: float = 0.0  # the level of the faintest takes
    unusual: float = 0.7  # the odds of a word that is unlike the training takes in these

    @classmethod
    def fit(cls, takes: Iterable[tuple[str, Sequence[Span]]]) -> "Timing":
        """From each take's label and spans."""
        by_word = defaultdict(list)
        for label, spans in takes:
            start, end, peak = joined(spans)
            by_word[label].append((end - start, longest_gap(spans), peak))
        usual = [[*map(median_low, zip(*rows, strict=True))] for rows in by_word.values()]
        longest, pause, _ = np.max(usual, 0).tolist()
        rows = np.concatenate([*by_word.values()])  # one take may be spoilt, however few there are
        shortest, _, peak = np.quantile(rows, 0.05, 0, method="higher").tolist()
        return cls(shortest, longest, pause, peak)

    def odds(self, spans: Sequence[Span], first: int, stop: int) -> float:
        """That `spans[first:stop]` are one word, before they are read: from 0 to 1."""
        own = spans[first:stop]
        edges = [spans[max(first - 1, 0) : first + 1], spans[stop - 1 : stop + 1]]
        apart = all(len(edge) < 2 or longest_gap(edge) >= WORDS.pause for edge in edges)
        if (seconds := own[-1].end - own[0].start) <= _SLOWER * self.longest:
            usual = apart and longest_gap(own) < max(WORDS.pause, self.pause)
            # Half a word, such as the lips opening, can look much like another word.
            whole = 1 if seconds >= self.shortest else max(seconds / self.shortest, 0.1) ** 2
            return whole * (1 if usual else self.unusual)
        return self.unusual * (len(own) == 1 or (apart and longest_gap(own) < WORDS.pause))

    def wait(self, spans: Sequence[Span], now: float, unknown: bool) -> float:
        """For how long a pause more speech could still join these spans."""
        if now - spans[0].start >= _SLOWER * self.longest + WORDS.pause:
            return 0
        return max(_SLOWER * self.pause * (self.pause > WORDS.pause), _PATIENCE * unknown)

    def is_speech(self, spans: Sequence[Span]) -> bool:
        """A clip's only span may be too faint to be sure of, yet like a faint speaker's takes."""
        return joined(spans).peak >= min(1, _FAINT * self.peak)

    def is_fragment(self, spans: Sequence[Span]) -> bool:
        start, end, peak = joined(spans)
        return end - start < _SHORT * self.shortest or peak < _FAINT * self.peak


def longest_gap(spans: Sequence[Span]) -> float:
    return max((after.start - before.end for before, after in pairwise(spans)), default=0.0)
