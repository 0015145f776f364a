"""What must hold of a corpus before any work starts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from unicodedata import normalize

import numpy as np

from lipread.common.terminal import note, shown
from lipread.corpora.clip import Clip
from lipread.errors import InputError
from lipread.media.fingerprints import fingerprints
from lipread.sound.cleaning import frame_powers
from lipread.sound.reading import RATE

_MOST_NAMED = 20


def checked(clips: list[Clip]) -> list[Clip]:
    """The clips with their digests. Refuses missing files, and copies that would leak."""
    if not clips:
        raise InputError("the corpus has no clips")
    if missing := [path for clip in clips if (path := clip.missing())]:
        raise InputError(f"{len(missing)} of {len(clips)} clips are missing: {listed(missing)}")
    clips = [_fingerprinted(clip.identified()) for clip in shown(clips, "Checking clips")]
    kinds = Counter(clip.kind for clip in clips)
    usual = max(clips, key=lambda clip: kinds[clip.kind])
    if others := [clip.path for clip in clips if clip.kind != usual.kind]:
        raise InputError(f"{usual.path} and {listed(others)} are different kinds of clip")
    _refuse_copies([clip for clip in clips if clip.fingerprint])
    _note_misspellings("speaker", {clip.speaker for clip in clips})
    _note_misspellings("label", {clip.label for clip in clips})
    return clips


def listed(names: Iterable[object]) -> str:
    texts = [str(name) for name in names]
    more = f" and {len(texts) - _MOST_NAMED} more" if len(texts) > _MOST_NAMED else ""
    return ", ".join(texts[:_MOST_NAMED]) + more


def _fingerprinted(clip: Clip) -> Clip:
    pictures, sound = fingerprints(clip.files())
    if not (pictures or sound):
        return clip  # two broken files are not copies: reading will name them, with the cause
    if clip.sound:
        sound = fingerprints([clip.sound])[1] or clip.sound_digest
    return replace(clip, fingerprint=f"{pictures}+{sound}")


def _note_misspellings(field: str, names: set[str]) -> None:
    """They are kept apart, for a corpus of letters may mean `a` and `A`."""
    first: dict[str, str] = {}
    for name in sorted(names):
        if (twin := first.setdefault(normalize("NFKC", name).casefold().rstrip("."), name)) != name:
            note(f"{twin!r} and {name!r} count as two {field}s; spell them alike if they are one")


def _refuse_copies(clips: list[Clip]) -> None:
    sharing = defaultdict(list)
    for clip in clips:
        pictures, sound = clip.fingerprint.split("+")
        for shared in ("clip", clip.fingerprint), ("pictures", pictures), ("sound", sound):
            sharing[shared].append(clip)
    for (part, fingerprint), (first, *copies) in sharing.items():
        fields = ("speaker", "split", "label") if part == "clip" else ("speaker", "split")
        pairs = ((f, c) for f in fields for c in copies if getattr(c, f) != getattr(first, f))
        if fingerprint and (pair := next(pairs, None)) and not _is_filler(part, [first, pair[1]]):
            field, copy = pair
            raise InputError(
                f"{first.path} and {copy.path} have the same {part} under two {field}s, "
                f"{getattr(first, field)!r} and {getattr(copy, field)!r}"
                + ": it would leak into testing"
                * (field != "label")
            )


def _is_filler(part: str, clips: Sequence[Clip]) -> bool:
    """Whether it only fills a track of the videos: a still picture, or silence, or a tone."""
    if part == "clip" or any(clip.kind != "pictures" for clip in clips):
        return False
    if part == "pictures":
        return all(np.array_equal(a.image, b.image) for a, b in pairwise(clips[0].read_frames()))
    if any(clip.sound for clip in clips):
        return False
    powers = np.concatenate([frame_powers(block, RATE) for block in clips[0].stream_sound()])
    return not len(powers) or powers.max() <= 4 * powers.min()
