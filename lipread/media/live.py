"""Frames from cameras and pipes, as they come."""

from collections import deque
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from threading import Condition, Event, Thread
from time import perf_counter
from typing import cast

import cv2

from lipread.errors import InputError
from lipread.media.frame import Frame
from lipread.media.video import stream_frames

MAX_LAG = 0.25  # seconds


def read_camera(device: int | str) -> Iterator[Frame]:
    """Grey frames, timed as they arrive, from a camera's number or its device's path."""
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    camera = cv2.VideoCapture(device)
    try:
        if not camera.isOpened():
            raise InputError(f"camera {device}: it is missing, in use or not allowed")
        while (result := camera.read())[0]:
            yield Frame(perf_counter(), cv2.cvtColor(result[1], cv2.COLOR_BGR2GRAY))
        raise InputError(f"camera {device}: it gives no pictures; is it unplugged, or in use?")
    finally:
        camera.release()


def read_pipe(pipe: int | Path) -> Iterator[Frame]:
    """Grey frames, from a file descriptor or a named pipe."""
    # With a buffer, each read would wait until it was full.
    with open(pipe, "rb", buffering=0, closefd=isinstance(pipe, Path)) as file:
        yield from stream_frames(file, name="the pipe")


def read_ahead(frames: Iterator[Frame], drop: bool) -> Iterator[Frame]:
    """Read `frames` on a thread, so that Ctrl-C is heard even while they stall.

    With `drop`, frames `MAX_LAG` older than the newest are dropped. Without, the source waits.
    """
    waiting: deque[Frame | Exception | None] = deque()  # a failure, or None, comes last
    changed, closed = Condition(), Event()

    def put(item: Frame | Exception | None) -> None:
        with changed:
            changed.wait_for(lambda: drop or not waiting or closed.is_set())
            waiting.append(item)
            while isinstance(item, Frame) and item.time - cast(Frame, waiting[0]).time > MAX_LAG:
                waiting.popleft()
            changed.notify()

    def read() -> None:
        try:
            for frame in takewhile(lambda _: not closed.is_set(), frames):
                put(frame)
            put(None)
        except Exception as error:
            put(error)

    def take() -> Frame | Exception | None:
        with changed:
            changed.wait_for(lambda: waiting)
            changed.notify()
            return waiting.popleft()

    reader = Thread(target=read, daemon=True)  # a stalled camera must not keep the program alive
    reader.start()
    try:
        for item in iter(take, None):
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        with changed:
            closed.set()
            changed.notify()
        reader.join(timeout=1)
