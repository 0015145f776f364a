"""Small video files for tests."""

from fractions import Fraction

import av
import numpy as np


def write_video(
    path, images, times=None, codec="libx264", pixels="yuv444p", rotation=0, options=None
):
    """Encode RGB or grey images, at 25 a second unless `times` are given. Returns the path."""
    times = np.arange(len(images)) / 25 if times is None else times
    tick = Fraction(1, 25 if codec in ("mpeg4", "mpeg2video") else 6000)
    with av.open(str(path), "w", options=options or {}) as container:
        settings = {"crf": "12", "preset": "ultrafast"} if codec == "libx264" else {}
        stream = container.add_stream(codec, rate=25, options=settings)
        stream.height, stream.width = images[0].shape[:2]
        stream.pix_fmt = pixels
        stream.codec_context.time_base = tick
        if rotation:
            stream.set_display_rotation(rotation)
        for time, image in zip(times, images, strict=True):
            layout = "rgb24" if image.ndim == 3 else "gray"
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format=layout)
            frame.pts, frame.time_base = round(time / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
