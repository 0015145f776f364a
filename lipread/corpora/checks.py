"""What must hold of a corpus before any work starts."""

from collections.abc import Iterable

from lipread.common.terminal import shown
from lipread.corpora.clip import Clip
from lipread.errors import InputError

_MOST_NAMED = 20


def checked(clips: list[Clip]) -> list[Clip]:
    """The clips with their digests. Refuses missing files, and copies that would leak."""
    if missing := [path for clip in clips if (path := clip.missing())]:
        raise InputError(f"{len(missing)} of {len(clips)} clips are missing: {listed(missing)}")
    if other := next((clip for clip in clips if clip.kind != clips[0].kind), None):
        raise InputError(f"{clips[0].path} and {other.path} are different kinds of clip")

    clips = [clip.identified() for clip in shown(clips, "Checking clips")]
    first: dict[str, Clip] = {}
    for clip in clips:
        twin = first.setdefault(clip.digest, clip)
        for field in ("speaker", "split", "label"):
            if (one := getattr(twin, field)) != (another := getattr(clip, field)):
                raise InputError(
                    f"{twin.path} and {clip.path} are the same clip under two {field}s, {one!r} "
                    f"and {another!r}" + (": it would leak into testing" * (field != "label"))
                )
    return clips


def listed(names: Iterable[object]) -> str:
    texts = [str(name) for name in names]
    more = f" and {len(texts) - _MOST_NAMED} more" if len(texts) > _MOST_NAMED else ""
    return ", ".join(texts[:_MOST_NAMED]) + more
