"""Public corpora with sound, as their makers lay them out."""

import re
from collections import defaultdict
from pathlib import Path

from lipread.corpora.clip import Clip
from lipread.media import VIDEO_SUFFIXES

_DIGITS = "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"
_GRID_SLOTS = (
    {"b": "bin", "l": "lay", "p": "place", "s": "set"},
    {"b": "blue", "g": "green", "r": "red", "w": "white"},
    {"a": "at", "b": "by", "i": "in", "w": "with"},
    {letter: letter for letter in "abcdefghijklmnopqrstuvxyz"},
    dict(zip("z123456789", _DIGITS, strict=True)),
    {"a": "again", "n": "now", "p": "please", "s": "soon"},
)
_GRID_NAME = re.compile("".join(f"[{''.join(slot)}]" for slot in _GRID_SLOTS))


def read_grid(root: Path) -> list[Clip]:
    """`s1/…/bbaf2n.mpg` is speaker 1 saying "bin blue at f two now": the name spells it.

    Its `.wav` files have a clock of their own, so they count only where there are no videos.
    GRID has no split, so every eighth sentence of a speaker, by name, is kept for testing.
    """
    named = [path for path in sorted(root.rglob("*")) if _GRID_NAME.fullmatch(path.stem)]
    videos = [path for path in named if path.suffix.lower() in VIDEO_SUFFIXES]
    by_speaker: dict[str, dict[str, Path]] = defaultdict(dict)
    for path in videos or [path for path in named if path.suffix.lower() == ".wav"]:
        matches = (re.match(r"s\d+", folder.name) for folder in path.parents)
        speaker = next((match[0] for match in matches if match), path.parent.name)
        by_speaker[speaker].setdefault(path.stem, path)  # in one format only
    return [
        Clip(path, speaker, _spelt(name), "test" if place % 8 == 3 else "train")
        for speaker, paths in by_speaker.items()
        for place, (name, path) in enumerate(sorted(paths.items()))
    ]


def _spelt(name: str) -> str:
    return " ".join(slot[code] for slot, code in zip(_GRID_SLOTS, name, strict=True))


def read_fsdd(root: Path) -> list[Clip]:
    """`7_jackson_12.wav` is digit 7, take 12. Its makers test on takes 0 to 4."""
    return [
        Clip(path, match[2], match[1], "test" if int(match[3]) < 5 else "train")
        for path in sorted(root.rglob("*.wav"))
        if (match := re.fullmatch(r"(\d)_(.+)_(\d+)", path.stem))
    ]
