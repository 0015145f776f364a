"""Labels and speakers as text, and as the names of folders."""

import re
import unicodedata
from itertools import chain, count
from pathlib import Path

from lipread.common.storage import write_bytes
from lipread.errors import InputError

LABEL_FILE = ".label"
# Word processors curl apostrophes, and pasted text brings spaces and hyphens that do not show.
_PLAIN = str.maketrans("‘’", "''", "\u00ad\u200b\u2060\ufeff")
_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)[\d¹²³]|con(in|out)\$")  # of Windows


def tidy(name: str) -> str:
    """A speaker or a label, the same however its spaces, accents and apostrophes were typed."""
    # A folder from an old archive may have a name that is not UTF-8.
    name = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return " ".join(unicodedata.normalize("NFC", name.translate(_PLAIN)).split())


def folder_label(folder: Path) -> str:
    """The text of the folder's `.label` file if it has one, or else its name."""
    file = folder / LABEL_FILE
    return tidy(file.read_text("utf-8", "surrogateescape") if file.is_file() else folder.name)


def label_folder(parent: Path, label: str) -> Path:
    """The folder in `parent` that has this label, made if there is none. Any text will do.

    Its name is valid on any system, and differs from its neighbours' by more than case.
    """
    if not (label := tidy(label)):
        raise InputError("a label cannot be empty")
    parent.mkdir(parents=True, exist_ok=True)
    entries = visible(parent)
    for entry in entries:
        if entry.is_dir() and folder_label(entry) == label:
            return entry
    stem = re.sub(r'[/\\:*?"<>|.\0-\x1f]|^_', "-", label)[:60].strip()  # 240 bytes at most
    taken = {tidy(entry.name).casefold() for entry in entries}
    names = chain([stem], (f"{stem} {number}" for number in count(2)))
    name = next(n for n in names if n.casefold() not in taken and not _DEVICES.fullmatch(n.lower()))
    (folder := parent / name).mkdir()
    if name != label:
        write_bytes(folder / LABEL_FILE, label.encode())
    return folder


def visible(folder: Path) -> list[Path]:
    """Its entries in order, without those that systems and archivers hide there."""
    return sorted(
        entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX"))
    )
