"""Read the words in clips. A still face, or a word that was never learned, is "none of these"."""

import argparse
import json
from dataclasses import asdict

import lipread
from lipread.errors import InputError, one_line
from lipread.prediction.answers import STRICTNESS, Answer, Word


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("lipread predict", description=__doc__)
    add = parser.add_argument
    add_model_options(parser)
    add("clips", nargs="+", metavar="CLIP", help="a video, a folder of frames, sound or .npy")
    add("--json", action="store_true", help="print a list with a path and a label for each clip")
    options = parser.parse_intermixed_args(arguments)
    model = lipread.load(options.run, options.device, options.allow)

    rows, faults = [], []
    for clip in options.clips:
        try:
            answer = model.predict(clip, options.strictness)
        except (InputError, OSError) as error:
            faults.append(one_line(error))
            rows.append(asdict(Answer(clip, None, None, [])) | {"error": faults[-1]})
            continue
        rows.append(asdict(answer))
        if not options.json:
            print(*_lines(answer), sep="\n", flush=True)
    if options.json:
        print(json.dumps(rows, indent=1))
    if faults:
        raise InputError("; ".join(faults))


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Those of every command that answers with a model."""

    def strictness(text: str) -> float:
        if not 0 <= float(text) <= 1:
            raise argparse.ArgumentTypeError(f"must be from 0 to 1, not {text}")
        return float(text)

    add, strict = parser.add_argument, "from 0, which rejects no word, to 1 (default: %(default)s)"
    add("run", metavar="RUN", help="a run's folder, or its model.safetensors")
    add("--strictness", type=strictness, default=STRICTNESS, metavar="P", help=strict)
    add("--device", default="auto", help="cpu, cuda, ... (default: CUDA if there is one)")
    add("--allow", action="append", default=[], metavar="CODE", help="a file or name it may run")


def _lines(answer: Answer) -> list[str]:
    match answer.words:
        case []:
            return [f"{answer.path}: none of these (nothing was said)"]
        case [word]:
            return [f"{answer.path}: {verdict(word)}"]
        case words:
            timed = [f"  {w.start:5.2f} to {w.end:5.2f} s: {verdict(w)}" for w in words]
            sure = "" if answer.confidence is None else f" ({_percent(answer.confidence)})"
            return [f"{answer.path}: {answer.label or 'none of these'}{sure}", *timed]


def verdict(word: Word) -> str:
    if word.label is None:
        return f"none of these (nearest: {next(iter(word.candidates))})"
    if word.confidence is None:
        return word.label
    first, *others = word.candidates.items()
    likely = [first, *(pair for pair in others if pair[1] >= 0.01)]
    return ", or ".join(f"{label} ({_percent(share)})" for label, share in likely)


def _percent(share: float) -> str:
    return f"{min(share, 0.99):.0%}"
