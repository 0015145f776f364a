"""What must hold of a corpus before any work starts."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from lipread.common.terminal import shown
from lipread.corpora.clip import Clip
from lipread.errors import InputError
from lipread.media.fingerprints import fingerprints

_MOST_NAMED = 20


def checked(clips: list[Clip]) -> list[Clip]:
    """The clips with their digests. Refuses missing files, and copies that would leak."""
    if not clips:
        raise InputError("the corpus has no clips")
    if missing := [path for clip in clips if (path := clip.missing())]:
        raise InputError(f"{len(missing)} of {len(clips)} clips are missing: {listed(missing)}")
    kinds = Counter(clip.kind for clip in clips)
    usual = max(clips, key=lambda clip: kinds[clip.kind])
    if others := [clip.path for clip in clips if clip.kind != usual.kind]:
        raise InputError(f"{usual.path} and {listed(others)} are different kinds of clip")

    clips = [_fingerprinted(clip.identified()) for clip in shown(clips, "Checking clips")]
    # Videos with the same pictures and different sound are different, unless one is a muted copy.
    known = {clip.fingerprint for clip in clips}
    first: dict[str, Clip] = {}
    for clip in clips:
        pictures = clip.fingerprint.partition("+")[0]
        twin = first.setdefault(pictures if pictures in known else clip.fingerprint, clip)
        _refuse_copy(twin, clip, "are the same clip")
        if clip.sound:
            twin = first.setdefault(fingerprints([clip.sound])[1] or clip.sound_digest, clip)
            _refuse_copy(twin, clip, f"have the same sound, {clip.sound},")
    return clips


def listed(names: Iterable[object]) -> str:
    texts = [str(name) for name in names]
    more = f" and {len(texts) - _MOST_NAMED} more" if len(texts) > _MOST_NAMED else ""
    return ", ".join(texts[:_MOST_NAMED]) + more


def _fingerprinted(clip: Clip) -> Clip:
    parts = () if clip.kind == "array" else fingerprints(clip.files())
    return replace(clip, fingerprint="+".join(filter(None, parts)) or clip.digest)


def _refuse_copy(twin: Clip, clip: Clip, likeness: str) -> None:
    for field in ("speaker", "split", "label"):
        if (one := getattr(twin, field)) != (another := getattr(clip, field)):
            raise InputError(
                f"{twin.path} and {clip.path} {likeness} under two {field}s, {one!r} "
                f"and {another!r}" + (": it would leak into testing" * (field != "label"))
            )
