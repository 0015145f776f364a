"""Train a lip model on clips or photographs with known contours, and on rendered mouths."""

import argparse
from pathlib import Path


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("lipread train-lips", description=__doc__)
    add = parser.add_argument
    layouts = (
        "of SPEAKER/CLIP with CLIP.npz beside each, or of photographs with FOLDER.npz beside it"
    )
    add("folders", type=Path, nargs="+", metavar="FOLDER", help=layouts)
    add("--out", type=Path, required=True, metavar="FILE.safetensors", help="where the model goes")
    add("--steps", type=int, help="of gradient descent; the shipped model's number by default")
    add("--seed", type=int, default=0, help="of the random numbers (default: %(default)s)")
    add("--start", type=Path, metavar="FILE", help="a lip model to fine-tune")
    add(
        "--finder",
        action="store_true",
        help="train the face finder too, on photographs with a mesh",
    )
    add("--credit", default="", metavar="TEXT", help="who made the data; kept in the model file")
    options = parser.parse_args(arguments)

    from lipread.lips.training import train_to_file  # after the help, which need not wait

    train_to_file(**vars(options))
