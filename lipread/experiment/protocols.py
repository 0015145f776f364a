"""Which clips train and which test."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lipread.common.settings import build, check_number
from lipread.corpora import Clip
from lipread.errors import InputError


class Seen(NamedTuple):
    """What a fold was trained on."""

    contents: set[str]  # digests, and the fingerprints that copies with other tags share
    speakers: set[str]

    def has(self, clip: Clip) -> bool:
        return clip.digest in self.contents or clip.fingerprint in self.contents


class Fold(NamedTuple):
    """It tests the clips at these places in the corpus, and trains on all the others."""

    name: str
    test: list[int]

    def train(self, clips: Sequence[Clip]) -> list[Clip]:
        held = set(self.test)
        return [clip for place, clip in enumerate(clips) if place not in held]

    def seen(self, clips: Sequence[Clip]) -> Seen:
        trained = self.train(clips)
        contents = {mark for clip in trained for mark in (clip.digest, clip.fingerprint) if mark}
        return Seen(contents, {clip.speaker for clip in trained})


def make_folds(settings: Mapping[str, Any], clips: Sequence[Clip]) -> list[Fold]:
    names = {
        "leave_one_speaker_out": "by_speaker",
        "holdout": "holdout",
        "once": "once",
        "all": "everything",
    }
    return build("protocol", {k: f"{__name__}:{v}" for k, v in names.items()}, settings, clips)


def by_speaker(clips: Sequence[Clip]) -> list[Fold]:
    speakers = _places([clip.speaker for clip in clips])
    if len(speakers) < 2:
        raise InputError("there is only one speaker; use protocol=all or protocol=holdout")
    return [Fold(speaker, places) for speaker, places in speakers.items()]


def holdout(clips: Sequence[Clip]) -> list[Fold]:
    splits = _places([clip.split for clip in clips])
    if odd := next((clip for clip in clips if clip.split not in ("train", "test")), None):
        raise InputError(
            f"each clip's split must be train or test, and {odd.path} has {odd.split or 'none'}"
        )
    if len(splits) < 2:
        raise InputError(f"every clip's split is {clips[0].split}; it needs train and test")
    return [Fold("test", splits["test"])]


def once(clips: Sequence[Clip]) -> list[Fold]:
    """One model: of the corpus's own split if it has clips to test, and otherwise of them all."""
    return holdout(clips) if any(clip.split == "test" for clip in clips) else [Fold("all", [])]


def everything(clips: Sequence[Clip], folds: int, across: str) -> list[Fold]:
    """The folds of a cross-validation, then one that trains on every clip and tests none."""
    check_number("folds", folds, least=0)
    if across not in ("auto", "speakers", "takes"):
        raise InputError(f"across must be auto, speakers or takes, not {across}")
    speakers = sorted({clip.speaker for clip in clips})
    if across == "speakers" or (across == "auto" and len(speakers) >= 3):
        unit, numbers = "speakers", [speakers.index(clip.speaker) for clip in clips]
    else:
        unit, numbers = "takes", _take_numbers(clips)
    groups = _places([number % max(folds, 1) for number in numbers])
    tests = [Fold(f"{unit} {group + 1}", places) for group, places in groups.items()]
    return [*(tests if len(tests) > 1 else []), Fold("all", [])]


def _take_numbers(clips: Sequence[Clip]) -> list[int]:
    """Count each word's clips. Copies of one clip get one number, and so stay in one fold."""
    takes: dict[str, dict[str, int]] = defaultdict(dict)
    return [
        takes[clip.label].setdefault(clip.fingerprint or clip.digest, len(takes[clip.label]))
        for clip in clips
    ]


def _places(keys: Sequence[Any]) -> dict[Any, list[int]]:
    places = defaultdict(list)
    for place, key in enumerate(keys):
        places[key].append(place)
    return dict(sorted(places.items()))
