"""From streams of frames or sound to the stretches in which something is said."""

from lipread.segments.base import MAX_SECONDS, FileSource, Segment, Segmenter, Source, Span
from lipread.segments.mouths import MouthSegmenter, MouthSource
from lipread.segments.pauses import SENTENCES, WORDS, Pauses
from lipread.segments.sound import AudioVisualSource, SoundSource

__all__ = [
    "MAX_SECONDS",
    "SENTENCES",
    "WORDS",
    "AudioVisualSource",
    "FileSource",
    "MouthSegmenter",
    "MouthSource",
    "Pauses",
    "Segment",
    "Segmenter",
    "SoundSource",
    "Source",
    "Span",
]
