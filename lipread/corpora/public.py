"""Public corpora of single words, as their makers lay them out."""

import re
from collections import defaultdict
from pathlib import Path

from PIL import Image

from lipread.corpora.clip import Clip
from lipread.errors import InputError

_MIRACL_WORDS = (
    "Begin", "Choose", "Connection", "Navigation", "Next",
    "Previous", "Start", "Stop", "Hello", "Web",
)  # fmt: skip
_TULIPS_WORDS = ("one", "two", "three", "four")


def read_avletters(root: Path) -> list[Clip]:
    """`Lips/A1_Anya-lips.mat` is letter A, take 1. The published split tests on take 3.

    Its sound, if that is there too, is `A1_Anya.mfcc` in a folder called `Clean`.
    """
    clips, sounds = [], {path.stem: path for path in root.rglob("Clean/*.mfcc")}
    for path in sorted(root.rglob("*-lips.mat")):
        if match := re.fullmatch(r"([A-Z])(\d)_(.+)-lips", path.stem):
            letter, take, speaker = match.groups()
            split = "test" if take == "3" else "train"
            sound = sounds.get(f"{letter}{take}_{speaker}")
            clips.append(Clip(path, speaker, letter, split, sound=sound))
    return clips


def read_miracl(root: Path) -> list[Clip]:
    """`F01/words/<word>/<take>/` holds frames. It has no split of its own."""
    return [
        Clip(take, take.parents[2].name, word)
        for number, word in enumerate(_MIRACL_WORDS, start=1)
        for take in sorted(root.glob(f"*/words/{number:02}/[0-9]*"))
    ]


def read_tulips1(root: Path) -> list[Clip]:
    """`Anthony11.00001` is the first frame of digit 1, take 1, at 30 frames a second."""
    takes: dict[tuple[Path, str, str], list[Path]] = defaultdict(list)
    for path in sorted(root.rglob("*")):
        if match := re.fullmatch(r"([A-Za-z]+)([1-4])\d\.\d{5}", path.name):
            takes[path.with_suffix(""), match[1], match[2]].append(path)
    return [
        Clip(name, speaker, _TULIPS_WORDS[int(digit) - 1], frames=tuple(frames), rate=30)
        for (name, speaker, digit), frames in takes.items()
        if _is_picture(frames[0])
    ]


def _is_picture(path: Path) -> bool:
    """The sound's cepstra have the same names and format as the frames, but only one row."""
    try:
        with Image.open(path) as image:
            return min(image.size) > 1
    except OSError:
        raise InputError(f"{path}: not an image") from None
