"""The built-in corpus: synthetic talking mouths, kept in the cache as ordinary videos."""

from itertools import product
from pathlib import Path

import av
import numpy as np

from lipread.common.storage import replacing
from lipread.common.terminal import shown
from lipread.corpora.clip import Clip
from lipread.synthetic import RATE, SPEAKERS, TAKES, WORDS, render_clip

_EDITION = 1  # of the renderer: raise it when the pictures change


def render_corpus(cache: Path, seed: int) -> list[Clip]:
    """Its own split trains on each first take and tests on the second."""
    clips = []
    for speaker, word, take in shown(
        list(product(range(SPEAKERS), WORDS, range(TAKES))), "Rendering"
    ):
        name = f"s{speaker + 1:02}"
        path = cache / f"demo-{_EDITION}-{seed}" / name / word / f"{take + 1}.mkv"
        if not path.exists():
            _write_lossless(path, render_clip(seed, speaker, word, take).images)
        clips.append(Clip(path, name, word, "test" if take else "train"))
    return clips


def _write_lossless(path: Path, images: np.ndarray) -> None:
    # "bitexact" leaves out a random identifier, so that a clip rendered again has the same digest.
    with (
        replacing(path) as draft,
        draft.open("wb") as file,
        av.open(file, "w", "matroska", container_options={"fflags": "+bitexact"}) as container,
    ):
        stream = container.add_stream("ffv1", rate=RATE)
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = *images.shape[1:3], "bgr0"
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())
