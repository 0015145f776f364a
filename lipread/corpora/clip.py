"""One recording of one utterance."""

import hashlib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from lipread.media import frame_files

if TYPE_CHECKING:
    from lipread.sound.noise import Noise

Kind = Literal["pictures", "sound", "array"]

SOUND_SUFFIXES = frozenset(
    {".aac", ".aif", ".aiff", ".au", ".caf", ".flac", ".m4a", ".mp3", ".oga", ".ogg", ".opus"}
    | {".sph", ".wav", ".wma"}
)
# Word processors curl apostrophes, and pasted text brings spaces and hyphens that do not show.
_PLAIN = str.maketrans("‘’", "''", "\u00ad\u200b\u2060\ufeff")


@dataclass(frozen=True)
class Clip:
    path: Path  # a video, sound or .npy file, a folder of frames, or the name that `frames` share
    speaker: str = ""
    label: str = ""
    split: str = ""  # "train" or "test", where the corpus has a split
    frames: tuple[Path, ...] = field(
        default=(), repr=False
    )  # images that have no folder to themselves
    rate: float = 0.0  # their frames a second
    digest: str = ""  # of the content, once `identified`
    sound: Path | None = None  # where the sound has a file of its own; it starts with the pictures
    sound_digest: str = ""  # of that file
    noise: "Noise | None" = None  # to add to the sound, for a test

    @property
    def kind(self) -> Kind:
        suffix = self.path.suffix.lower()
        return "array" if suffix == ".npy" else "sound" if suffix in SOUND_SUFFIXES else "pictures"

    def missing(self) -> Path | None:
        """The first of its files that is not there."""
        files = *(self.frames or [self.path]), self.sound
        return next((file for file in files if file and not file.exists()), None)

    def identified(self) -> "Clip":
        """With a digest of what it holds now, whatever its name."""
        files = self.frames or (frame_files(self.path) if self.path.is_dir() else [self.path])
        sound_digest = content_digest([self.sound]) if self.sound else ""
        return replace(self, digest=content_digest(files), sound_digest=sound_digest)


def content_digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]


def tidy(name: str) -> str:
    """A speaker or a label, the same however its spaces, accents and apostrophes were typed."""
    # A folder from an old archive may have a name that is not UTF-8.
    name = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return " ".join(unicodedata.normalize("NFC", name).translate(_PLAIN).split())
