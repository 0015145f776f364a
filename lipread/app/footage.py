"""The camera's latest frames, and videos made of them."""

import io
import math
import tempfile
from collections import deque
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
from PIL import Image

from lipread.errors import InputError
from lipread.lips.overlay import write_mp4
from lipread.media import Frame, read_frames

MAX_SIDE = 1280  # pixels
MAX_SECONDS = 15  # of a take
_MAX_BYTES = 64 << 20
_TICK = Fraction(1, 6000)
_REPLAY_SIDE = 480


class Jpeg(NamedTuple):
    time: float
    content: bytes


class Footage:
    """It is held in memory only, and only for as long as a take may last."""

    def __init__(self) -> None:
        self.frames: deque[Jpeg] = deque()
        self.size = 0

    @property
    def latest(self) -> float:
        return self.frames[-1].time if self.frames else -math.inf

    def add(self, jpeg: Jpeg) -> Frame | None:
        """The frame in grey, or None for one that is no later than the last."""
        if not self.latest + 2 * _TICK < jpeg.time < math.inf:
            return None
        image = _opened(jpeg)
        image.draft("L", image.size)  # skips the decoding of colour
        frame = Frame(jpeg.time, np.array(image.convert("L")))
        self.frames.append(jpeg)
        self.size += len(jpeg.content)
        while self.size > _MAX_BYTES or jpeg.time - self.frames[0].time > MAX_SECONDS:
            self.size -= len(self.frames.popleft().content)
        return frame

    def between(self, start: float, end: float) -> list[Jpeg]:
        return [jpeg for jpeg in self.frames if start <= jpeg.time <= end]


def video_of(frames: Sequence[Jpeg]) -> bytes:
    """Motion JPEG: it needs no encoding, and training sees the very pictures that listening saw."""
    ticks = [round((jpeg.time - frames[0].time) / _TICK) for jpeg in frames]
    ticks.append(ticks[-1] + round(1 / 30 / _TICK))
    file = io.BytesIO()
    with av.open(file, "w", format="mov") as container:
        stream = container.add_stream("mjpeg", rate=30)
        codec, stream.time_base = stream.codec_context, _TICK
        (codec.width, codec.height), codec.pix_fmt = _opened(frames[0]).size, "yuvj420p"
        for jpeg, (start, end) in zip(frames, pairwise(ticks), strict=True):
            packet = av.Packet(jpeg.content)
            packet.stream, packet.time_base, packet.is_keyframe = stream, _TICK, True
            packet.pts, packet.dts, packet.duration = start, start, end - start
            container.mux(packet)
    return file.getvalue()


def playable(path: Path) -> bytes:
    """Any clip as a small MP4, which browsers can play."""
    shape = np.array(next(read_frames(path)).image.shape[1::-1])
    size = (2 * np.ceil(shape * _REPLAY_SIDE / shape.max() / 2)).astype(int).tolist()
    frames = read_frames(path, colour=True)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "replay.mp4")
        write_mp4(file, (Frame(time, cv2.resize(image, size)) for time, image in frames))
        return file.read_bytes()


def _opened(jpeg: Jpeg) -> Image.Image:
    image = Image.open(io.BytesIO(jpeg.content), formats=["JPEG"])
    if max(image.size) > MAX_SIDE:
        raise InputError(f"A frame may be at most {MAX_SIDE} pixels on a side.")
    return image
