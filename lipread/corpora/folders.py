"""A corpus whose folders name its speakers and words."""

from collections.abc import Iterable
from pathlib import Path

from lipread.common.terminal import note
from lipread.corpora.clip import SOUND_SUFFIXES, Clip, tidy
from lipread.errors import InputError
from lipread.media import IMAGE_SUFFIXES, VIDEO_SUFFIXES

_CLIP_SUFFIXES = VIDEO_SUFFIXES | SOUND_SUFFIXES | {".npy"}
_HELD_OUT = {"test", "val", "valid", "validation", "dev"}


def read_folders(root: Path) -> list[Clip]:
    """`<speaker>/<word>/<clip>`, or `<word>/<clip>` for one speaker.

    One more level, anywhere, may be the split: folders called train and test.
    """
    paths = _clips_in(root, depth=4)
    # Sound files are clips only where there are no others. Otherwise each goes with its namesake.
    sounds = {path.with_suffix(""): path for path in paths if Clip(path).kind == "sound"}
    if others := [path for path in paths if Clip(path).kind != "sound"]:
        paths = others
    above = {path: [*map(tidy, path.relative_to(root).parts[:-1])] for path in paths}
    levels = list(zip(*above.values(), strict=False))
    split_level = next((n for n, names in enumerate(levels) if _are_splits(names)), None)
    clips = []
    for path, names in above.items():
        even = len(names) == len(levels)
        split = "" if split_level is None or len(names) < 2 else names.pop(split_level).lower()
        if not even or len(names) not in (1, 2):
            raise InputError(
                f"{min(above, key=lambda clip: len(clip.parts))}: every clip must be at "
                "<speaker>/<word>/<clip>, or every clip at <word>/<clip>"
            )
        speaker, word = ["speaker", *names][-2:]
        sound = sounds.get(path.with_suffix("")) if others else None
        clips.append(Clip(path, speaker, word, split, sound=sound))
    return clips


def _are_splits(names: Iterable[str]) -> bool:
    found = {name.lower() for name in names}
    return len(found) > 1 and found - _HELD_OUT == {"train"}


def _clips_in(folder: Path, depth: int) -> list[Path]:
    clips = []
    for entry in _visible(folder):
        if entry.suffix.lower() in _CLIP_SUFFIXES and not entry.is_dir():
            clips.append(entry)
        elif entry.is_dir() and not (entry / "run.json").exists():
            # Pictures beside clips are thumbnails. Only pictures on their own are frames.
            inside, files = _clips_in(entry, depth - 1) if depth > 1 else [], _visible(entry)
            pictures = any(file.suffix.lower() in IMAGE_SUFFIXES for file in files)
            frames_only = all(Clip(path).kind == "sound" for path in inside)
            clips += [entry] if pictures and frames_only else inside
            if not (pictures or inside or any(file.is_dir() for file in files)):
                note(f"{entry}: left out, for it holds no clip of a known kind")
    return clips


def _visible(folder: Path) -> list[Path]:
    return sorted(
        entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX"))
    )
