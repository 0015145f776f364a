"""Draw tracked contours over their frames."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import cv2
import numpy as np

from lipread.media import Frame
from tracking import SURE, Track

_OUTER, _INNER, _DOUBTFUL = (80, 255, 120), (90, 200, 255), (255, 70, 50)
_SMALLEST, _LARGEST = 720, 1280  # the longer side of a drawing, in pixels
_TICK = Fraction(1, 90_000)


def draw_track(frames: Iterable[Frame], track: Track) -> Iterator[Frame]:
    """RGB frames with their contours, in red where the tracker is not sure. All have one size."""
    size = None
    for (time, image), outer, inner, confidence in zip(
        frames, track.outer, track.inner, track.confidence, strict=True
    ):
        shape = np.array(image.shape[1::-1])
        if size is None:
            zoom = np.clip(shape.max(), _SMALLEST, _LARGEST) / shape.max()
            size = 2 * np.ceil(zoom * shape / 2).astype(int)  # H.264 needs even sides
        method = cv2.INTER_CUBIC if size[0] > shape[0] else cv2.INTER_AREA
        canvas = cv2.resize(image, size.tolist(), interpolation=method)
        thickness = 2 if np.ptp(outer[:, 0]) * size[0] / shape[0] > 150 else 1
        for contour, colour in ((outer, _OUTER), (inner, _INNER)):
            sixteenths = np.round(16 * ((contour + 0.5) * size / shape - 0.5)).astype(np.int32)
            ink = colour if confidence >= SURE else _DOUBTFUL
            cv2.polylines(canvas, [sixteenths], True, ink, thickness, cv2.LINE_AA, shift=4)
        yield Frame(time, canvas)


def write_mp4(path: Path, frames: Iterator[Frame]) -> None:
    """Encode RGB frames of one size, keeping the intervals between them."""
    first = next(frames)
    with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=25, options={"preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = first.image.shape[:2]
        stream.codec_context.time_base = _TICK
        for time, image in chain([first], frames):
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts, frame.time_base = round((time - first.time) / _TICK), _TICK
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def write_png(path: Path, frames: Iterator[Frame]) -> None:
    """Save the first of some RGB frames."""
    image = cv2.cvtColor(next(frames).image, cv2.COLOR_RGB2BGR)
    path.write_bytes(cv2.imencode(".png", image)[1].tobytes())
