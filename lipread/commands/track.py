"""Find the lips in a video and save their contours, with an overlay to check them by."""

import argparse
from pathlib import Path


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("lipread track", description=__doc__)
    add = parser.add_argument
    add("video", type=Path, metavar="VIDEO", help="a video, a folder of frames or a photograph")
    add("--out", type=Path, required=True, metavar="FILE.npz", help="where the contours go")
    add("--overlay", type=Path, metavar="FILE.mp4", help="a video, or FILE.png for one frame")
    add("--model", type=Path, metavar="FILE", help="a lip model from `lipread train-lips`")
    options = parser.parse_args(arguments)

    from lipread.lips.tracks import track_to_files  # after the help, which need not wait

    track_to_files(options.video, options.out, options.overlay, options.model)
