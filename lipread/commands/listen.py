"""Print each word as it ends, from a camera, a pipe or a file of any length."""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import lipread
from lipread.commands.predict import add_model_options, verdict
from lipread.errors import InputError
from lipread.prediction.answers import Word

if TYPE_CHECKING:
    from lipread.media import Frame
    from lipread.prediction.listener import Listener


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("lipread listen", description=__doc__)
    add, sources = parser.add_argument, "a camera's number or device, a file, or - for a pipe"
    add_model_options(parser)
    add("source", nargs="?", default="0", metavar="SOURCE", help=f"{sources} (default: camera 0)")
    add("--json", action="store_true", help="print one object a line")
    add("--live", action="store_true", help="drop a pipe's frames rather than fall behind it")
    options = parser.parse_intermixed_args(arguments)

    import cv2  # after the help, which need not wait
    import torch

    torch.set_num_threads(1)  # on so few frames at a time, more threads only wait for each other
    cv2.setNumThreads(1)
    model = lipread.load(options.run, options.device, options.allow)
    if (frames := _stream(options.source, options.live)) is None:
        words = model.words_in(options.source, options.strictness)
    else:
        words = _words(model.listen(options.strictness), frames)
    for word in words:
        line = f"{word.start:7.2f} to {word.end:7.2f} s: {verdict(word)}"
        print(json.dumps(asdict(word)) if options.json else line, flush=True)


def _stream(source: str, live: bool) -> "Iterator[Frame] | None":
    """The frames of a camera or a pipe, or None if the source is neither."""
    from lipread.media.live import read_ahead, read_camera, read_pipe

    path = Path(source).expanduser()
    if source == "-" and sys.stdin.isatty():
        raise InputError("- reads a video from a pipe, as in: ffmpeg ... -f nut - | lipread listen")
    if source == "-" or path.is_fifo():
        frames = read_pipe(sys.stdin.fileno() if source == "-" else path)
        return read_ahead(frames, drop=live)
    if source.isdecimal() and not path.exists():
        return read_ahead(read_camera(int(source)), drop=True)
    return read_ahead(read_camera(source), drop=True) if path.is_char_device() else None


def _words(listener: "Listener", frames: "Iterator[Frame]") -> Iterator[Word]:
    listener.warm_up()
    start = None
    for time, image in frames:
        start = time if start is None else start
        yield from listener.push(time - start, image)
    yield from listener.finish()
