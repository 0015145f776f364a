"""The `lipread` command."""

import argparse
import sys
from importlib import import_module

from lipread.errors import InputError, one_line

COMMANDS = {
    "app": "teach phrases at the camera, and have them spoken when you mouth them",
    "train": "train a recogniser, and test it on clips that it has not seen",
    "evaluate": "score a run again, on its own test clips or on others, or compare two runs",
    "predict": "read the words in new clips",
    "listen": "read words as they are said, from a camera, a pipe or a long file",
    "track": "find the lips in a video",
    "train-lips": "train the tracker's lip model",
}


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser("lipread", description="Read words from lips.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    command = parser.parse_args(arguments[:1]).command
    try:
        import_module(f"lipread.commands.{command.replace('-', '_')}").main(arguments[1:])
    except BrokenPipeError:
        sys.exit(1)
    except (InputError, OSError) as error:
        sys.exit(f"error: {one_line(error)}")
    except KeyboardInterrupt:
        sys.exit(130)
