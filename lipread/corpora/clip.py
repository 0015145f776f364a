"""One recording of one utterance."""

import hashlib
import unicodedata
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from lipread.media import frame_files

Kind = Literal["pictures", "array"]


@dataclass(frozen=True)
class Clip:
    path: Path  # a video, a folder of frames, a .npy file, or the name that `frames` share
    speaker: str = ""
    label: str = ""
    split: str = ""  # "train" or "test", where the corpus has a split
    frames: tuple[Path, ...] = field(
        default=(), repr=False
    )  # images that have no folder to themselves
    rate: float = 0.0  # their frames a second
    digest: str = ""  # of the content, once `identified`

    @property
    def kind(self) -> Kind:
        return "array" if self.path.suffix.lower() == ".npy" else "pictures"

    def exists(self) -> bool:
        return all(file.exists() for file in self.frames or [self.path])

    def identified(self) -> "Clip":
        """With a digest of what it holds now, whatever its name."""
        digest = hashlib.sha256()
        for path in self.frames or (frame_files(self.path) if self.path.is_dir() else [self.path]):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return replace(self, digest=digest.hexdigest()[:32])


def tidy(name: str) -> str:
    """A speaker or a label with single spaces, and accents composed as macOS may not have them."""
    return " ".join(unicodedata.normalize("NFC", name).split())
