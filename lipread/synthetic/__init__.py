"""Rendered talking mouths with known contours. They prove that code runs, never accuracy."""

from lipread.synthetic.clips import (
    RATE,
    SPEAKERS,
    TAKES,
    RenderedClip,
    render_clip,
    render_stranger,
)
from lipread.synthetic.speech import WORDS

__all__ = ["RATE", "SPEAKERS", "TAKES", "WORDS", "RenderedClip", "render_clip", "render_stranger"]
