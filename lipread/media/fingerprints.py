"""Digests of what files show and play, whatever their tags say. No video is decoded."""

import hashlib
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import av
import numpy as np

from lipread.media.container import SOUND_SUFFIXES, best_audio, best_video, open_media
from lipread.media.images import IMAGE_SUFFIXES
from lipread.media.reading import read_frames
from lipread.media.video import VIDEO_SUFFIXES


def fingerprints(files: Sequence[Path]) -> tuple[str, str]:
    """Of the pictures (or the array) and of the sound, in one file or in the frames of one clip.

    Either is empty if there is none, and both if the file is broken.
    """
    suffix = files[0].suffix.lower()
    try:
        if len(files) == 1 and suffix in VIDEO_SUFFIXES | SOUND_SUFFIXES:
            return _of_recording(files[0])
        if suffix == ".npy":
            array = np.lib.format.open_memmap(files[0], mode="r")
            flags: Any = ["external_loop", "buffered"]
            runs: Any = np.nditer(array, flags, None, np.float64, "C", "same_kind")
            return _digest(run.tobytes() for run in runs), ""
        return _digest(piece for file in files for piece in _untagged(file)), ""
    except (av.FFmpegError, ValueError, TypeError, struct.error):
        return "", ""


def _digest(pieces: Iterable[bytes]) -> str:
    digest, empty = hashlib.sha256(), hashlib.sha256().digest()
    for piece in pieces:
        digest.update(piece)
    return "" if digest.digest() == empty else digest.hexdigest()[:32]


def _of_recording(path: Path) -> tuple[str, str]:
    with open_media(path) as container:
        video, audio = best_video(container), best_audio(container)
        digests = {stream.index: hashlib.sha256() for stream in (video, audio) if stream}
        # Decoded, a lossless copy has the bytes of the WAV file that it was made from.
        lossless = audio and audio.codec_context and audio.codec_context.name in ("flac", "alac")
        for packet in container.demux():
            if lossless and packet.stream and packet.stream.index == audio.index:
                for frame in audio.decode(packet):
                    digests[audio.index].update(frame.to_ndarray().tobytes("F"))
            elif packet.size and packet.stream_index in digests:
                digests[packet.stream_index].update(packet)
        pictures, sound = (digests[s.index].hexdigest()[:32] if s else "" for s in (video, audio))
        return pictures, sound


def _untagged(path: Path) -> Iterator[bytes]:
    if path.suffix.lower() not in IMAGE_SUFFIXES | {".mat"}:  # of a kind that we do not know
        with path.open("rb") as file:
            yield from iter(lambda: file.read(1 << 20), b"")
    elif (content := path.read_bytes()).startswith(b"MATLAB"):
        yield content[128:]  # after the text that says when it was saved
    elif content.startswith(b"\xff\xd8"):
        yield content[content.rfind(b"\xff\xda") :].partition(b"\xff\xd9")[0]  # JPEG's last scan
    elif content.startswith(b"\x89PNG"):
        at = 8
        while at < len(content):
            size, name = struct.unpack_from(">I4s", content, at)
            yield content[at + 8 : at + 8 + size] if name in (b"IDAT", b"fdAT") else b""
            at += size + 12
    else:
        yield from (frame.image.tobytes() for frame in read_frames(path, limited=False))
