"""One recording of one utterance."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from lipread.common.storage import content_digest
from lipread.media import SOUND_SUFFIXES, Frame, frame_files, read_frames, read_images
from lipread.media.container import has_sound
from lipread.sound.noise import Noise
from lipread.sound.reading import read_sound, stream_sound

Kind = Literal["pictures", "sound", "array"]
SOLE_SPEAKER = "speaker"  # of a corpus that names none


@dataclass(frozen=True)
class Clip:
    path: Path  # a video, sound or .npy file, a folder of frames, or the name that `frames` share
    speaker: str = ""
    label: str = ""
    split: str = ""  # "train" or "test", where the corpus has a split
    frames: tuple[Path, ...] = field(default=(), repr=False)  # images that share their folder
    rate: float = 0.0  # their frames a second
    digest: str = ""  # of its bytes, once `identified`
    sound: Path | None = None  # where the sound has a file of its own; it starts with the pictures
    sound_digest: str = ""  # of that file
    noise: Noise | None = None  # to add to the sound, for a test
    # "pictures+sound", once checked: the same for copies with other tags, and empty if unreadable.
    fingerprint: str = field(default="", compare=False)

    @classmethod
    def at(cls, path: Path) -> "Clip":
        """A clip on its own. If it has no sound, a sound file of the same name supplies that."""
        namesakes = (path.parent / (path.stem + suffix) for suffix in sorted(SOUND_SUFFIXES))
        sound = (
            next(filter(os.path.isfile, namesakes), None) if cls(path).kind == "pictures" else None
        )
        return cls(path, sound=sound if sound and not has_sound(path) else None)

    @property
    def kind(self) -> Kind:
        suffix = self.path.suffix.lower()
        sound = suffix in SOUND_SUFFIXES or self.fingerprint.startswith("+")  # a browser's .webm
        return "array" if suffix == ".npy" else "sound" if sound else "pictures"

    def files(self) -> Sequence[Path]:
        """Those that hold it, apart from its own sound file."""
        return self.frames or (frame_files(self.path) if self.path.is_dir() else [self.path])

    def missing(self) -> Path | None:
        """The first of its files that is not there."""
        files = *(self.frames or [self.path]), self.sound
        return next((file for file in files if file and not file.exists()), None)

    def read_frames(self) -> Iterator[Frame]:
        """Its grey frames, timed from the first, however many there are."""
        if self.frames:
            frames = read_images(self.frames, self.rate)
        else:
            frames = read_frames(self.path, limited=False)
        start = None
        for time, image in frames:
            start = time if start is None else start
            yield Frame(time - start, image)

    def read_sound(self) -> np.ndarray:
        """From its own sound file if it has one, and with the noise of its test added."""
        sound = read_sound(self.sound or self.path)
        return self.noise.added(sound, self.digest) if self.noise else sound

    def stream_sound(self) -> Iterator[np.ndarray]:
        """The same samples in blocks, however many there are."""
        # The level of added noise follows from the whole clip's.
        return iter([self.read_sound()]) if self.noise else stream_sound(self.sound or self.path)

    def identified(self) -> "Clip":
        """With a digest of what it holds now, whatever its name."""
        sound_digest = content_digest([self.sound]) if self.sound else ""
        return replace(self, digest=content_digest(self.files()), sound_digest=sound_digest)
