"""A corpus whose folders name its speakers and words."""

from collections.abc import Iterable
from pathlib import Path

from lipread.common.terminal import note
from lipread.corpora.checks import listed
from lipread.corpora.clip import SOLE_SPEAKER, Clip
from lipread.corpora.labels import folder_label, visible
from lipread.errors import InputError
from lipread.media import IMAGE_SUFFIXES, SOUND_SUFFIXES, VIDEO_SUFFIXES
from lipread.media.container import is_recording
from lipread.media.images import is_animated

_CLIP_SUFFIXES = VIDEO_SUFFIXES | SOUND_SUFFIXES | {".npy"}
_HELD_OUT = {"test", "val", "valid", "validation", "dev"}


def read_folders(root: Path) -> list[Clip]:
    """`<speaker>/<word>/<clip>`, or `<word>/<clip>` for one speaker.

    One more level, anywhere, may be the split: folders called train and test.
    """
    paths, sounds = _paired(_clips_in(root, depth=4))
    above = {path: _labels_above(path, root) for path in paths}
    levels = list(zip(*above.values(), strict=False))
    split_level = next((n for n, names in enumerate(levels) if _are_splits(names)), None)
    clips = []
    for path, parts in above.items():
        names, even = list(parts), len(parts) == len(levels)
        split = "" if split_level is None or len(names) < 2 else names.pop(split_level).lower()
        if not even or len(names) not in (1, 2):
            raise InputError(
                f"{min(above, key=lambda clip: len(clip.parts))}: every clip must be at "
                "<speaker>/<word>/<clip>, or every clip at <word>/<clip>"
            )
        speaker, word = [SOLE_SPEAKER, *names][-2:]
        clips.append(Clip(path, speaker, word, split, sound=sounds.get(path)))
    return clips


def _labels_above(path: Path, root: Path) -> list[str]:
    return [folder_label(root / folder) for folder in path.relative_to(root).parents[-2::-1]]


def _are_splits(names: Iterable[str]) -> bool:
    found = {name.lower() for name in names}
    return len(found) > 1 and found - _HELD_OUT == {"train"}


def _paired(paths: list[Path]) -> tuple[list[Path], dict[Path, Path]]:
    """The clips, and the sound files that go with namesakes of another kind."""
    others = {path.with_suffix(""): path for path in paths if Clip(path).kind != "sound"}
    depths = {len(path.parts) for path in others}
    clips, sounds = [], {}
    for path in paths:
        if not others or Clip(path).kind != "sound":
            clips.append(path)
        elif namesake := others.get(path.with_suffix("")):
            sounds[namesake] = path
        elif len(path.parts) in depths:
            clips.append(path)  # to be refused by name, as a clip of another kind
        else:
            note(f"{path}: left out, for it is in no word's folder")
    return clips, sounds


def _clips_in(folder: Path, depth: int) -> list[Path]:
    clips, unknown, entries = [], [], visible(folder)
    pictures = [entry for entry in entries if entry.suffix.lower() in IMAGE_SUFFIXES]
    for entry in entries:
        if entry.is_dir():
            clips += [] if (entry / "run.json").exists() else _clips_of(entry, depth - 1)
        elif entry.suffix.lower() in _CLIP_SUFFIXES:
            clips.append(entry)
        elif entry.suffix.lower() not in IMAGE_SUFFIXES and entry.is_file() and is_recording(entry):
            unknown.append(entry)
    stems = {clip.stem for clip in clips}  # a camera's preview is named after its clip
    if unknown := [path for path in unknown if path.stem not in stems]:
        raise InputError(
            f"{listed(unknown)}: a recording with an unknown suffix; rename or move it"
        )
    if pictures and (clips or is_animated(pictures[0])):  # else they are frames, and may be many
        clips = sorted([*clips, *filter(is_animated, pictures)])
    return clips


def _clips_of(folder: Path, depth: int) -> list[Path]:
    """The folder itself if it holds frames. Pictures beside clips are only thumbnails."""
    inside, entries = _clips_in(folder, depth) if depth else [], visible(folder)
    pictures = [entry for entry in entries if entry.suffix.lower() in IMAGE_SUFFIXES]
    if len(pictures) > bool(inside) and all(Clip(path).kind == "sound" for path in inside):
        return [folder]
    if not (inside or any(entry.is_dir() for entry in entries)):
        note(f"{folder}: left out, for it holds no clip of a known kind")
    return inside
