"""One tab's conversation: frames and taps come in, and lips, takes and answers go out."""

import base64
import json
import math
from dataclasses import dataclass
from typing import Any

from lipread.app.footage import MAX_SECONDS, Footage, Jpeg, video_of
from lipread.app.hints import sight
from lipread.app.trainer import REGION, Trainer
from lipread.errors import InputError, one_line
from lipread.media import Frame
from lipread.prediction.answers import Word
from lipread.prediction.listener import Listener
from lipread.segments import WORDS, MouthSegmenter, MouthSource

Message = dict[str, Any]  # page/server.js gives each kind's fields

TAKES_AT_ONCE = 5  # then recording stops, so that it never goes on unnoticed
_LEAD_IN = 0.5  # seconds of a take before the lips move
_NEXT_TAKE = 3.0  # seconds for which fitting waits, since it could cost that take its frames
_WORTH_ASKING = 0.1  # the least chance that some known phrase was meant
_CORRECTABLE = 3  # the latest answers, for a tap may cross a newer answer on its way


@dataclass
class _Answer:
    frames: list[Jpeg]
    take: str | None = None  # what a correction saved it as


class Session:
    """While it talks, frames go to a listener. Otherwise a segmenter finds the takes in them."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.takes, self.footage = trainer, trainer.takes, Footage()
        self.reader: Listener | MouthSegmenter | None = None
        self.strictness: float | None = None  # None unless it talks
        self.phrase: str | None = None  # that is being recorded
        self.count = 0  # of its takes so far
        self.since = self.last_end = -math.inf  # when recording began, and the last word ended
        self.answers: dict[int, _Answer] = {}

    def handle(self, text: str) -> list[Message]:
        """The replies to one message. What goes wrong is told, and the session goes on."""
        try:
            return self._replies(json.loads(text))
        except Exception as error:
            return [
                self._switch(self.strictness, None),
                {"type": "problem", "text": one_line(error)},
            ]

    def _replies(self, message: object) -> list[Message]:
        replies = []
        match message:
            case {"type": "frame", "time": float() | int() as time, "jpeg": str(jpeg)}:
                frame = self.footage.add(Jpeg(time, base64.b64decode(jpeg)))
                return self._see(frame) if frame else []
            case {"type": "talk", "strictness": float() | int() as level} if 0 <= level <= 1:
                return [self._switch(level, None)]
            case {"type": "teach"}:
                return [self._switch(None, None)]
            case {"type": "record", "phrase": str(phrase)}:
                return [self._switch(None, self.takes.phrase_for(phrase))]
            case {"type": "correct", "answer": int(number), "phrase": str(phrase)}:
                replies.append(self._correct(number, self.takes.phrase_for(phrase)))
            case {"type": "delete", "takes": list(ids)}:
                self.takes.delete(ids)
            case {"type": "restore", "takes": list(ids)}:
                self.takes.restore(ids)
            case {"type": "rename", "phrase": str(phrase), "to": str(text)}:
                self.takes.rename(phrase, text)
                replies.append(self._switch(self.strictness, None))
            case {"type": "refresh"}:
                pass  # takes may have been added by hand
            case {"type": "erase"}:
                self.takes.erase()
            case _:
                raise InputError("The page sent a message that is not understood; reload it.")
        self.trainer.update()
        return replies

    def _switch(self, strictness: float | None, phrase: str | None) -> Message:
        self.strictness, self.phrase, self.count = strictness, phrase, 0
        self.since = self.footage.latest
        return self._progress()

    def _progress(self) -> Message:
        progress = {"phrase": self.phrase, "count": self.count, "wanted": TAKES_AT_ONCE}
        return {"type": "recording", **progress}

    def _see(self, frame: Frame) -> list[Message]:
        model, news = self.trainer.model, []
        if self.strictness is None or model is None:
            if not isinstance(self.reader, MouthSegmenter):
                self.reader = MouthSource(REGION).segmenter()
            spans = self.reader.push(frame)
            if self.phrase and spans and spans[0].start > self.since:
                news = [self._keep(self.phrase, spans[0].start, spans[-1].end)]
        else:
            if not isinstance(self.reader, Listener):
                self.reader = model.listen()
            self.reader.model, self.reader.strictness = model, self.strictness
            news = [self._answer(word, self.strictness) for word in self.reader.push(*frame)]
        seen = sight(frame.image, self.reader.mouth)
        return [{"type": "seen", "speaking": self.reader.speaking, **seen}, *news]

    def _cut(self, start: float, end: float) -> list[Jpeg]:
        """A word's frames with the rest around it, and nothing of the word before."""
        start, self.last_end = max(start - _LEAD_IN, self.last_end), end
        return self.footage.between(start, end + WORDS.pause)

    def _keep(self, phrase: str, start: float, end: float) -> Message:
        if end - start > MAX_SECONDS - 2 * _LEAD_IN:
            raise InputError("That was too long for one take. Rest your lips after each.")
        self.takes.add(phrase, video_of(self._cut(start, end)))
        self.count += 1
        if self.count == TAKES_AT_ONCE:
            self.phrase = None
        self.trainer.update(delay=_NEXT_TAKE if self.phrase else 0)
        return self._progress()

    def _answer(self, word: Word, strictness: float) -> Message:
        number = max(self.answers, default=0) + 1
        self.answers[number] = _Answer(self._cut(word.start, word.end))
        self.answers.pop(number - _CORRECTABLE, None)
        phrase = word.label if (word.confidence or 0) >= strictness else None
        choices = [] if phrase or (word.known or 0) < _WORTH_ASKING else list(word.candidates)
        return {"type": "answer", "id": number, "phrase": phrase, "choices": choices}

    def _correct(self, number: int, phrase: str) -> Message:
        """Keep an answer's frames as a take. To correct it again moves that take."""
        if not (answer := self.answers.get(number)):
            raise InputError("That answer is too old to correct; mouth the phrase again.")
        moved = answer.take and self.takes.relabel(answer.take, phrase)
        answer.take = moved or self.takes.add(phrase, video_of(answer.frames))
        return {"type": "corrected", "phrase": phrase, "take": answer.take}
