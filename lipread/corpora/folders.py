"""A corpus whose folders name its speakers and words."""

from pathlib import Path

from lipread.corpora.clip import SOUND_SUFFIXES, Clip, tidy
from lipread.errors import InputError
from lipread.media import IMAGE_SUFFIXES, VIDEO_SUFFIXES

_CLIP_SUFFIXES = VIDEO_SUFFIXES | SOUND_SUFFIXES | {".npy"}


def read_folders(root: Path) -> list[Clip]:
    """`<speaker>/<word>/<clip>`, or `<word>/<clip>` for one speaker."""
    paths = _clips_in(root, depth=3)
    # Sound files are clips only where there are no others. Otherwise each goes with its namesake.
    sounds = {path.with_suffix(""): path for path in paths if Clip(path).kind == "sound"}
    if others := [path for path in paths if Clip(path).kind != "sound"]:
        paths = others
    layouts = {len(path.relative_to(root).parts): path for path in paths}
    if 1 in layouts or len(layouts) > 1:
        raise InputError(
            f"{layouts[min(layouts)]}: every clip must be at <speaker>/<word>/<clip>, "
            "or every clip at <word>/<clip>"
        )
    return [
        Clip(
            path,
            tidy(path.parents[1].name) if 3 in layouts else "speaker",
            tidy(path.parent.name),
            sound=sounds.get(path.with_suffix("")) if others else None,
        )
        for path in paths
    ]


def _clips_in(folder: Path, depth: int) -> list[Path]:
    clips = []
    for entry in _visible(folder):
        if entry.suffix.lower() in _CLIP_SUFFIXES and not entry.is_dir():
            clips.append(entry)
        elif entry.is_dir():
            # Pictures beside clips are thumbnails. Only pictures on their own are frames.
            inside = _clips_in(entry, depth - 1) if depth > 1 else []
            pictures = any(file.suffix.lower() in IMAGE_SUFFIXES for file in _visible(entry))
            frames_only = all(Clip(path).kind == "sound" for path in inside)
            clips += [entry] if pictures and frames_only else inside
    return clips


def _visible(folder: Path) -> list[Path]:
    return sorted(
        entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX"))
    )
