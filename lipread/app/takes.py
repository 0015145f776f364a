"""The takes of a `data=folders` corpus. Each is written whole, and moved by one rename."""

import shutil
import unicodedata
import uuid
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from lipread.common.settings import digest_of
from lipread.common.storage import write_bytes
from lipread.corpora import Clip
from lipread.corpora.folders import read_folders
from lipread.corpora.labels import LABEL_FILE, folder_label, label_folder, tidy, visible
from lipread.errors import InputError

MAX_LETTERS = 200


class Takes:
    """`<phrase>/<take>` in a folder, and the deleted ones laid out alike in its `.deleted`.

    The folder is the only record, so clips that are put there by hand count as well.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.bin = folder, folder / ".deleted"
        if (folder / "run.json").exists():
            raise InputError(f"{folder}: it holds a run; give a folder of takes, or a new one")
        folder.mkdir(0o700, parents=True, exist_ok=True)
        for clip in self.kept().values():
            if clip.kind != "pictures" or clip.path.parent.parent != folder:
                raise InputError(f"{clip.path}: each take must be a video at <phrase>/<take>")
        for draft in folder.glob(f"**/.{'?' * 32}.part"):  # of a write that was killed
            draft.unlink()

    def kept(self) -> dict[str, Clip]:
        """By their ids, which stay the same when they are deleted and brought back."""
        return _listed(self.folder)

    def deleted(self) -> dict[str, Clip]:
        return _listed(self.bin) if self.bin.exists() else {}

    def phrase_for(self, text: str) -> str:
        """The phrase that `text` names. Capitals do not show on the lips, so make no new one."""
        if not 0 < len(phrase := tidy(text)) <= MAX_LETTERS:
            raise InputError(f"A phrase needs from 1 to {MAX_LETTERS} letters.")
        if any(unicodedata.category(letter) == "Cc" for letter in phrase):
            raise InputError("A phrase cannot hold a control character.")
        known = (clip.label for clip in self.kept().values())
        return next((name for name in known if name.casefold() == phrase.casefold()), phrase)

    def add(self, phrase: str, video: bytes) -> str:
        name = f"{datetime.now():%Y-%m-%d-%H%M%S-%f}.mov"
        write_bytes(path := label_folder(self.folder, phrase) / name, video)
        return _id(path)

    def delete(self, ids: Collection[str]) -> None:
        self._move_all(self.kept(), ids, self.bin)

    def restore(self, ids: Collection[str]) -> None:
        self._move_all(self.deleted(), ids, self.folder)

    def relabel(self, take: str, phrase: str) -> str | None:
        """Move a take, deleted or not, to a phrase. Returns its new id, if it still exists."""
        clip = (self.deleted() | self.kept()).get(take)
        return _id(_move(clip.path, label_folder(self.folder, phrase))) if clip else None

    def rename(self, phrase: str, text: str) -> None:
        taken = self.phrase_for(text)
        if taken != phrase and any(clip.label == taken for clip in self.kept().values()):
            raise InputError(f"There is already a phrase “{taken}”.")
        for folder in {c.path.parent for c in self.kept().values() if c.label == phrase}:
            for entry in visible(folder):
                _move(entry, label_folder(self.folder, text))
        for clip in self.deleted().values():
            if clip.label == phrase:
                _move(clip.path, label_folder(self.bin, text))

    def erase(self) -> None:
        """Remove the deleted takes for good."""
        if self.bin.exists():
            shutil.rmtree(self.bin)

    def _move_all(self, clips: dict[str, Clip], ids: Collection[str], root: Path) -> None:
        for take in clips.keys() & ids:
            _move(clips[take].path, label_folder(root, clips[take].label))


def _listed(root: Path) -> dict[str, Clip]:
    return {_id(clip.path): clip for clip in read_folders(root)}


def _id(path: Path) -> str:
    return digest_of([folder_label(path.parent), path.name])[:16]


def _move(path: Path, folder: Path) -> Path:
    """Into the folder, under another name if its own is taken."""
    target = folder / path.name
    if target != path:
        if target.exists():
            target = target.with_stem(f"{path.stem}-{uuid.uuid4().hex[:8]}")
        path.rename(target)
        if not visible(path.parent):
            (path.parent / LABEL_FILE).unlink(missing_ok=True)
        with suppress(OSError):  # it holds other takes
            path.parent.rmdir()
    return target
