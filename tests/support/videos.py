"""Small video files for tests."""

from contextlib import contextmanager
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np


@contextmanager
def writing(path, piped=False, options=None):
    """A container to fill. If `piped`, FFmpeg cannot go back to state its length."""
    with open(path, "wb") as file:  # noqa: PTH123
        target = SimpleNamespace(name=str(path), write=file.write) if piped else str(path)
        with av.open(target, "w", container_options=options or {}) as container:
            yield container


def video_stream(container, shape, codec="libx264", pixels="yuv444p", **settings):
    usual = {"crf": "12", "preset": "ultrafast"} if codec == "libx264" else {}
    stream = container.add_stream(codec, rate=25, options=usual | settings)
    context = stream.codec_context
    context.height, context.width, context.pix_fmt = *shape[:2], pixels
    return stream


def encode(stream, images, times=None):
    tick = stream.codec_context.time_base or Fraction(1, 25)
    times = np.arange(len(images)) / 25 if times is None else times
    for time, image in zip(times, images, strict=True):
        layout = "rgb24" if image.ndim == 3 else "gray"
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format=layout)
        frame.pts, frame.time_base = round(time / tick), tick
        stream.container.mux(stream.encode(frame))
    stream.container.mux(stream.encode())


def write_video(
    path,
    images,
    times=None,
    codec="libx264",
    pixels="yuv444p",
    rotation=0,
    options=None,
    piped=False,
    mirror=False,
    **settings,
):
    """Encode RGB or grey images, at 25 a second unless `times` are given. Returns the path."""
    with writing(path, piped, options) as container:
        stream = video_stream(container, images[0].shape, codec, pixels, **settings)
        coarse = codec in ("mpeg4", "mpeg2video") or str(path).endswith(".avi")
        stream.codec_context.time_base = Fraction(1, 25 if coarse else 6000)
        if rotation or mirror:
            stream.set_display_rotation(rotation, hflip=mirror)
        encode(stream, images, times)
    return path


def remux(source, target, **tags):
    """A copy of the same packets, with other tags and maybe in another container."""
    with av.open(str(source)) as old, av.open(str(target), "w") as new:
        new.metadata.update(tags)
        streams = [new.add_stream_from_template(stream) for stream in old.streams]
        for packet in old.demux():
            if packet.size:
                packet.stream = streams[packet.stream_index]
                new.mux(packet)
    return target
