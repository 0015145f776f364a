"""Digests of what files show and play, whatever their tags say. Nothing compressed is decoded."""

import hashlib
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import av

from lipread.errors import InputError
from lipread.media.container import best_audio, best_video, open_media
from lipread.media.images import IMAGE_SUFFIXES, read_images


def fingerprints(files: Sequence[Path]) -> tuple[str, str]:
    """Of the pictures and of the sound in one file, or in the frames of one clip.

    Either is empty if there is none, or if it cannot be read.
    """
    try:
        if len(files) == 1 and files[0].suffix.lower() not in IMAGE_SUFFIXES | {".mat"}:
            return _of_packets(files[0])
        digest = hashlib.sha256()
        for file in files:
            digest.update(b"".join(_untagged(file)))
        return digest.hexdigest()[:32], ""
    except (av.FFmpegError, InputError, struct.error):
        return "", ""  # reading it will say what is wrong


def _of_packets(path: Path) -> tuple[str, str]:
    with open_media(path) as container:
        video, audio = best_video(container), best_audio(container)
        digests = {stream.index: hashlib.sha256() for stream in (video, audio) if stream}
        for packet in container.demux():
            if packet.size and packet.stream_index in digests:
                digests[packet.stream_index].update(packet)
        pictures, sound = (digests[s.index].hexdigest()[:32] if s else "" for s in (video, audio))
        return pictures, sound


def _untagged(path: Path) -> Iterator[bytes]:
    content = path.read_bytes()
    if content.startswith(b"MATLAB"):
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
        yield from (frame.image.tobytes() for frame in read_images([path], rate=1))
