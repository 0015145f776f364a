"""Read the words in clips. A still face, or a word that was never learned, is "none of these"."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import lipread
from lipread.errors import InputError

if TYPE_CHECKING:
    from lipread.prediction.model import Answer, Word


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("lipread predict", description=__doc__)
    add = parser.add_argument
    add("run", metavar="RUN", help="a run's folder, or its model.safetensors")
    add("clips", nargs="+", metavar="CLIP", help="a video, a folder of frames, sound or .npy")
    add("--json", action="store_true", help="print a list with a path and a label for each clip")
    add("--device", default="auto", help="cpu, cuda, ... (default: CUDA if there is one)")
    options = parser.parse_intermixed_args(arguments)
    if missing := [clip for clip in options.clips if not Path(clip).expanduser().exists()]:
        raise InputError(f"{', '.join(missing)}: no such file or folder")

    answers = map(lipread.load(options.run, options.device).predict, options.clips)
    if options.json:
        return print(json.dumps([asdict(answer) for answer in answers], indent=1))
    for answer in answers:
        print(*_lines(answer), sep="\n", flush=True)


def _lines(answer: "Answer") -> list[str]:
    match answer.words:
        case []:
            return [f"{answer.path}: none of these (nothing was said)"]
        case [word]:
            return [f"{answer.path}: {_verdict(word)}"]
        case words:
            timed = [f"  {w.start:5.2f} to {w.end:5.2f} s: {_verdict(w)}" for w in words]
            return [f"{answer.path}: {answer.label or 'none of these'}", *timed]


def _verdict(word: "Word") -> str:
    if word.label is None:
        return "none of these" + "".join(f" (nearest: {w})" for w in list(word.candidates)[:1])
    if word.confidence is None:
        return word.label
    first, *others = word.candidates.items()
    likely = [first, *(pair for pair in others if pair[1] >= 0.01)]
    return ", or ".join(f"{label} ({min(share, 0.99):.0%})" for label, share in likely)
