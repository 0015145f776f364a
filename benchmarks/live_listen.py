"""What `lipread listen` costs on a pipe of Motion JPEG at 720p and 30 frames a second. Linux only.

python -m benchmarks.live_listen GRID_FOLDER FOLDER [--minutes N]

FOLDER is the one that benchmarks.live_app has taught. With --minutes, that much video is sent as
fast as it is read, to measure memory.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path
from threading import Thread
from typing import Any

import av
import numpy as np
from skimage import data

from benchmarks.live_app import TAKES
from benchmarks.live_footage import RATE, filmed, grid_phrases, jpeg_of
from benchmarks.measure import print_table
from lipread.segments import WORDS

SIZE = 1280, 720


class Listening:
    def __init__(self, run: Path) -> None:
        code = "from lipread.cli import main; main()"
        command = sys.executable, "-c", code, "listen", run, "-", "--json"
        self.process = subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.pipe = av.open(
            self.process.stdin, "w", "nut", container_options={"flush_packets": "1"}
        )
        self.stream = self.pipe.add_stream("mjpeg", rate=RATE)
        codec = self.stream.codec_context
        (codec.width, codec.height), codec.pix_fmt = SIZE, "yuvj420p"
        self.due: list[float] = []  # when each frame was filmed
        self.words: list[tuple[float, dict[str, Any]]] = []  # with the times of their arrival
        Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        for line in self.process.stdout or ():
            self.words.append((time.perf_counter(), json.loads(line)))

    def play(self, frames: Iterable[bytes], paced: bool) -> float:
        """Returns the processor's seconds for each second of video."""
        start, used, first = time.perf_counter(), self._cpu_seconds(), len(self.due)
        for number, jpeg in enumerate(frames):
            self.due.append(start + number / RATE)
            time.sleep(paced * max(self.due[-1] - time.perf_counter(), 0))
            packet = av.Packet(jpeg)
            packet.stream, packet.time_base = self.stream, Fraction(1, RATE)
            packet.pts = packet.dts = first + number
            self.pipe.mux(packet)
        return (self._cpu_seconds() - used) * RATE / (len(self.due) - first)

    def _cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self) -> int:
        pages = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") // 10**6


def speed(listening: Listening, talk: list[bytes], room: list[bytes]) -> None:
    start = len(listening.due) / RATE
    rows = [["core, talking", listening.play(talk, paced=True)]]
    rows.append(["core, nobody there", listening.play(3 * room, paced=True)])
    for kind, known in ("recognised", True), ("not recognised", False):
        # A word's end holds a margin of rest, which is part of the pause.
        delays = [
            1000 * (at - listening.due[round((word["end"] - WORDS.margin + WORDS.pause) * RATE)])
            for at, word in listening.words
            if word["start"] > start and bool(word["label"]) == known
        ]
        for name, of in [("median", np.median), ("most", max)] * bool(delays):
            rows.append([f"ms after the pause, {name} of {len(delays)} {kind}", float(of(delays))])
    print_table(f"Listening, {os.cpu_count()} cores", ["measure", "value"], rows)


def memory(listening: Listening, frames: list[bytes], minutes: int) -> None:
    video, rows = cycle(frames), []
    for sixth in range(1, 7):
        words, share = (
            len(listening.words),
            listening.play(islice(video, 10 * minutes * RATE), False),
        )
        rows.append(
            [sixth * minutes / 6, listening.megabytes(), share, len(listening.words) - words]
        )
    print_table("Memory", ["minutes", "resident MB", "core", "words"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grid", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=int)
    options = parser.parse_args()
    sentences = [paths[TAKES] for paths in islice(grid_phrases(options.grid).values(), 12)]
    talk = [jpeg for sentence in sentences for jpeg in filmed(sentence, SIZE)]
    room = [jpeg_of(data.coffee(), SIZE)] * 2 * RATE
    listening = Listening(options.folder)
    try:
        listening.play(talk[: 5 * RATE] + room, paced=False)  # until it has started
        if options.minutes:
            return memory(listening, talk + room, options.minutes)
        time.sleep(1)
        speed(listening, talk, room)
    finally:
        listening.process.kill()


if __name__ == "__main__":
    main()
