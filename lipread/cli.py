"""The `lipread` command."""

import argparse
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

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
        _set_up_kernels()
        with _plain_kernel_warnings():
            import_module(f"lipread.commands.{command.replace('-', '_')}").main(arguments[1:])
    except BrokenPipeError:
        sys.exit(1)
    except (InputError, OSError) as error:
        sys.exit(f"error: {one_line(error)}")
    except KeyboardInterrupt:
        sys.exit(130)


def _set_up_kernels() -> None:
    # Recent torch compiles Triton kernels of its own for a few operators, with no fallback if
    # that fails. It reads this when it is imported.
    os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
    if os.environ.get("DIFFNET_KERNELS"):  # otherwise a command's help need not wait for torch
        from seqbatch.kernels.choice import plain_is_forced

        try:
            plain_is_forced()
        except ValueError as error:
            raise InputError(str(error)) from None


@contextmanager
def _plain_kernel_warnings() -> Iterator[None]:
    """Show a `KernelWarning` as one line, without the file and the source that raised it."""
    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if category.__name__ == "KernelWarning":  # importing the class would load torch
            from lipread.common.terminal import note

            note(str(message))
        else:
            usual(message, category, *place, **more)

    warnings.showwarning = show
    try:
        yield
    finally:
        warnings.showwarning = usual
