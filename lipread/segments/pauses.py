"""From the level of movement or of sound, frame by frame, to spans of speech."""

import math
from abc import abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lipread.segments.base import MAX_SECONDS, Segmenter, Span

_GAP = 0.2  # seconds of rest that part two spans
_BLIP = 0.05  # seconds: a lone stir this short does not even break a pause
_BRIEF = 0.11  # seconds: anything shorter is a twitch or a click
_EARLY = 0.18  # seconds before a pause is complete, from which its word can be read
_ENDLESS = MAX_SECONDS / 2  # after which speech is ended without a pause


class Pauses(NamedTuple):
    """How a stream is cut. All are seconds."""

    pause: float  # the rest that ends a run of spans
    margin: float  # the rest that is kept around speech
    edges: tuple[float, float]  # at a clip's ends, rest up to half the speech stays, within these
    parted: bool  # whether a run is given span by span, for the scores to join or part


WORDS = Pauses(0.35, 0.044, (0.17, 0.3), parted=True)
SENTENCES = Pauses(2.0, 0.5, (2.0, 2.0), parted=False)


class Levels(NamedTuple):
    """Speech lasts while its level is above `low`, and somewhere it passes `high`."""

    times: np.ndarray
    levels: np.ndarray
    low: float
    high: float


class PauseSegmenter(Segmenter):
    """Thresholds follow recent levels, so it decides nothing in its first `warm_up` seconds."""

    warm_up: float

    def __init__(self, pauses: Pauses) -> None:
        self.pauses = pauses
        self.times: list[float] = []  # of the frames that are kept
        self.origin = self.decided = -math.inf  # the first frame's time; the last settled one's
        self.found = self.finished = False

    @abstractmethod
    def levels(self, final: bool) -> Levels:
        """Of the frames after `decided`, as far as they can be told yet."""

    @abstractmethod
    def forget(self, frames: int) -> None:
        """Drop what is kept of the oldest frames."""

    def extend(self, times: list[float]) -> list[Span]:
        """Note frames that the subclass has kept, and give the spans that they end."""
        if not times:
            return []
        if not self.times:
            self.origin = times[0]
        self.times += times
        self.now = times[-1]
        spans = self._spans(final=False) if self.now - self.origin > self.warm_up else []
        # Not from `now`, for speech may still be open from before a long gap in the stream.
        oldest = min([self.decided, *(span.start for span in spans)]) - MAX_SECONDS
        if self.times[0] < oldest - 5:
            self.forget(old := bisect_left(self.times, oldest))
            del self.times[:old]
        return spans

    def finish(self) -> list[Span]:
        self.finished = True
        if not self.times:
            return []
        spans = self._spans(final=True)
        if self.found or self.times[0] > self.origin:
            return spans
        self.decided = -math.inf
        _, levels, _, high = self.levels(final=True)
        return [Span(self.origin, self.now, min(float(levels.max()) / high, 0.99))]

    def frames(self, start: float, end: float) -> slice:
        """Those of speech, with a little of the rest on either side."""
        edge = np.clip((end - start) / 2, *self.pauses.edges)  # a held shape is part of a word
        first, last = bisect_left(self.times, start), bisect_left(self.times, end)
        first = min(first - 1, bisect_left(self.times, start - self.pauses.margin))
        stop = max(last + 2, bisect_left(self.times, end + self.pauses.margin))
        # A frame from beyond a gap in the stream would stretch the word over all of the gap.
        first = max(first, bisect_left(self.times, start - self.pauses.edges[1]))
        stop = min(stop, bisect_right(self.times, end + self.pauses.edges[1]))
        return slice(
            0 if start - self.origin < edge else first,
            len(self.times) if self.finished and self.now - end < edge else stop,
        )

    def _spans(self, final: bool) -> list[Span]:
        times, levels, low, high = self.levels(final)
        if not len(times):
            return []
        now = math.inf if final else float(times[-1])
        above = zip(times[levels > low].tolist(), levels[levels > low].tolist(), strict=True)
        stirs = [Span(time, time, level / high) for time, level in above]
        spans = map(joined, _runs(stirs, _GAP))
        spans_or_onset = [s for s in spans if s.end - s.start > _BLIP or now - s.end < _GAP]
        ended, brief, self.ending = [], min(_BRIEF, (self.now - self.origin) / 2), None
        for run in _runs(spans_or_onset, self.pauses.pause):
            whole = joined(run)
            self.speaking = now - whole.end < self.pauses.pause and now - whole.start < _ENDLESS
            is_speech = whole.peak > 1 and whole.end - whole.start >= brief
            if self.speaking:
                if is_speech and self.now - whole.end >= self.pauses.pause - _EARLY:
                    self.ending = whole
                break
            self.decided = whole.end
            if is_speech:
                ended += run if self.pauses.parted else [whole]
        else:
            # The newest levels may yet change: a word's onset looks like a cut at first.
            self.speaking, self.decided = False, max(self.decided, now - _GAP)
        self.found |= bool(ended)
        return ended


def joined(spans: Sequence[Span]) -> Span:
    return Span(spans[0].start, spans[-1].end, max(span.peak for span in spans))


def _runs(spans: list[Span], gap: float) -> list[list[Span]]:
    runs: list[list[Span]] = []
    for span in spans:
        if runs and span.start - runs[-1][-1].end < gap:
            runs[-1].append(span)
        else:
            runs.append([span])
    return runs
