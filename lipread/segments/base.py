"""What every source of segments offers, and the source that takes a file whole."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lipread.corpora.clip import Clip, Kind
from lipread.errors import InputError

MAX_SECONDS = 60  # of a clip to learn from, and of the past that a stream keeps


class Span(NamedTuple):
    """A stretch of speech with no pause in it."""

    start: float
    end: float
    peak: float  # its highest level, where 1 is enough to be sure that it is speech


@dataclass(frozen=True)
class Segment:
    """What features are measured from."""

    x: Tensor  # pictures (frames, height, width) from 0 to 1, samples, or (frames, features)
    times: Tensor  # of each, in seconds from the first
    bounds: tuple[float, float]  # on the stream's clock
    signature: Tensor  # a few numbers that tell speakers apart
    aspects: Tensor | None = None  # of pictures: log(height / width) before they were resized
    sound: "Segment | None" = None  # beside pictures, starting with them
    digest: str = ""  # of the file that it is from, if any

    @classmethod
    def of(cls, x: Tensor, times: Tensor) -> "Segment":
        """From `(frames, features)`."""
        signature = x.nanmean(0).nan_to_num().float()
        return cls(x, times - times[0], (float(times[0]), float(times[-1])), signature)


class Segmenter(ABC):
    """Takes one stream, piece by piece, in bounded memory."""

    now = 0.0  # the time up to which it has listened
    speaking = False  # whether speech has begun whose spans it has not given yet
    ending: Span | None = None  # that speech, once it can be cut as it will be if the pause lasts

    @abstractmethod
    def push(self, piece: Any) -> list[Span]:
        """The spans that a pause has just ended."""

    @abstractmethod
    def finish(self) -> list[Span]:
        """The last spans. If a clip had none at all, it is one span, with a peak below 1."""

    @abstractmethod
    def cut(self, start: float, end: float) -> Segment:
        """From the start of one recent span to the end of the same or a later one."""


class Source(ABC):
    """How one kind of features reads a clip. Training and prediction both go through `feed`."""

    kind: Kind

    @property
    @abstractmethod
    def recipe(self) -> dict[str, Any]:
        """All that its segments depend on beside the clip."""

    @abstractmethod
    def segmenter(self, clip: Clip | None = None) -> Segmenter:
        """For a clip, or for frames that the caller pushes."""

    @abstractmethod
    def read(self, clip: Clip) -> Iterable[Any]:
        """The pieces to push."""

    def pictures(self, clip: Clip) -> Tensor | None:
        """What the features see of a clip, `(frames, height, width)`, if they see pictures."""
        return None

    def feed(self, segmenter: Segmenter, clip: Clip) -> Iterator[list[Span]]:
        """Push a whole clip, and give what each piece ends."""
        if clip.kind != self.kind and (clip.kind, self.kind) != ("pictures", "sound"):
            raise InputError(f"{clip.path}: these features are made from {self.kind}")
        yield from map(segmenter.push, self.read(clip))
        yield segmenter.finish()

    def take(self, clip: Clip) -> tuple[Segment, list[Span]]:
        """A clip of one label: all from its first span to its last, and the spans."""
        segmenter, spans = self.segmenter(clip), []
        for ended in self.feed(segmenter, clip):
            spans += ended
            if segmenter.now > MAX_SECONDS:
                raise InputError(f"{clip.path}: longer than the limit for a take, {MAX_SECONDS} s")
        return replace(segmenter.cut(spans[0].start, spans[-1].end), digest=clip.digest), spans


class FileSource(Source):
    """Each clip is one segment, which `load` makes. `settings` are all that it depends on."""

    def __init__(self, kind: Kind, load: Callable[[Clip], Segment], **settings: Any) -> None:
        self.kind, self.load, self.settings = kind, load, settings

    @property
    def recipe(self) -> dict[str, Any]:
        return self.settings

    def segmenter(self, clip: Clip | None = None) -> Segmenter:
        if clip is None:
            raise InputError("this model's features are made from whole files, not from frames")
        return WholeSegmenter()

    def read(self, clip: Clip) -> Iterable[Segment]:
        return [self.load(clip)]


class WholeSegmenter(Segmenter):
    """Takes one finished segment. Something is said in it if anything changes."""

    def push(self, piece: Segment) -> list[Span]:
        self.segment = piece
        return []

    def finish(self) -> list[Span]:
        x = self.segment.x.nan_to_num()
        return [Span(*self.segment.bounds, peak=float(not torch.equal(x, x[:1].expand_as(x))))]

    def cut(self, start: float, end: float) -> Segment:
        return self.segment
