"""From a video file to words, against real time, once the model is loaded.

python -m benchmarks.sentences_speed RUN VIDEO...

Each video is read on its own, with no cache: decoding, tracking, sound, both MLPs and the search.
"""

import argparse
import statistics
import time
from pathlib import Path

import lipread
from benchmarks.measure import hardware, print_table
from lipread.corpora import Clip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("videos", type=Path, nargs="+")
    options = parser.parse_args()
    model = lipread.load(options.run)
    clips = [Clip(video) for video in options.videos]
    model.predict(options.videos[0])  # loads the lip model and the kernels

    taken, lengths = [], []
    for clip in clips:
        start = time.perf_counter()
        model.predict(clip.path)
        taken.append(time.perf_counter() - start)
        lengths.append(max(frame.time for frame in clip.read_frames()))
    slowest = min(length / seconds for length, seconds in zip(lengths, taken, strict=True))
    row = len(clips), 1000 * statistics.median(taken), sum(lengths) / sum(taken), slowest
    columns = "Videos", "Median ms", "Times real time", "On the slowest"
    print_table(f"From a video file to words ({hardware()})", columns, [row])


if __name__ == "__main__":
    main()
