"""The one path from a stream to its words, for files and for frames as they come."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.features import Features, Take
from lipread.lips.mouths import Mouth
from lipread.media import Frame
from lipread.prediction.answers import Hypotheses, Word
from lipread.prediction.parsing import Parser
from lipread.prediction.timing import Timing
from lipread.segments import MouthSegmenter, Span


class Scorer(Protocol):
    """What a listener needs of a `Model`."""

    features: Features
    timing: Timing

    def hypotheses(self, take: Take) -> Hypotheses: ...


class Listener:
    """Gives each word when the pause after it has lasted long enough. See `Model.listen`.

    `strictness` may be changed at any time, and so may `model`, to one with the same source.
    """

    def __init__(self, model: Scorer, strictness: float, clip: Clip | None = None) -> None:
        if not 0 <= strictness <= 1:
            raise InputError(f"strictness must be from 0 to 1, not {strictness}")
        self.model, self.strictness, self.clip = model, strictness, clip
        self.segmenter = model.features.source.segmenter(clip)
        self.parser = Parser(model.timing, self._hypotheses)
        self.given: dict[tuple[float, float], Hypotheses] = {}  # for speech that was read already

    @property
    def speaking(self) -> bool:
        return self.segmenter.speaking

    @property
    def mouth(self) -> Mouth | None:
        """The latest frame's, with its lips and the confidence that it is there."""
        return self.segmenter.mouth if isinstance(self.segmenter, MouthSegmenter) else None

    def push(self, time: float, image: ArrayLike) -> list[Word]:
        """Take one frame, with its time in seconds, and give the words that it settles."""
        frame = Frame(float(time), np.array(image))  # a copy, for a camera may reuse its buffer
        spans = self.segmenter.push(frame)
        words, ending = self._words(spans, self.segmenter.now), self.segmenter.ending
        if ending:  # read during the pause, so that the answer is ready when it ends
            self.given = {ending[:2]: self._hypotheses(*ending[:2])}
        return words

    def warm_up(self) -> None:
        """Load the kernels now, which the first word would otherwise wait a second for."""
        idle, blank = Listener(self.model, self.strictness), np.zeros((120, 160), np.uint8)
        for frame in range(15):
            idle.push(frame / 25, blank)
        with suppress(InputError):  # some features can make nothing of a blank picture
            idle._hypotheses(*idle.segmenter.finish()[0][:2])

    def finish(self) -> list[Word]:
        """The words that were still open when the frames ended."""
        self.given = {}  # a word at the very end is cut differently
        return self._words(self.segmenter.finish(), math.inf)

    def read(self) -> Iterator[Word]:
        """The words of the clip that it was made for."""
        assert self.clip is not None
        for spans in self.model.features.source.feed(self.segmenter, self.clip):
            yield from self._words(spans, self.segmenter.now)
        yield from self._words([], math.inf)

    def _words(self, spans: list[Span], now: float) -> list[Word]:
        self.parser.timing = self.model.timing
        return [h.word(self.strictness) for h in self.parser.push(spans, now, self.speaking)]

    def _hypotheses(self, start: float, end: float) -> Hypotheses:
        if (start, end) in self.given:
            return self.given[start, end]
        digest = self.clip.digest if self.clip else ""
        take = Take.of(self.model.features, replace(self.segmenter.cut(start, end), digest=digest))
        try:
            return self.model.hypotheses(take)
        except InputError as error:
            raise InputError(f"{self.clip.path}: {error}") if self.clip else error from None
