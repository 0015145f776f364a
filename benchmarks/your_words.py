"""Your own words, as a user would: train on a folder of takes, then predict new ones.

python -m benchmarks.your_words MIRACL_FOLDER [OVERRIDE...]
"""

import argparse
import contextlib
import io
import json
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import lipread
from benchmarks.measure import print_table
from lipread.cli import main as command
from lipread.corpora import Clip
from lipread.corpora.public import read_miracl
from lipread.prediction.answers import Answer

TUNED = 7  # the defaults were chosen on this many speakers, the first by name
TRIALS = (1, 5, 0), (1, 1, 0), (1, 5, 3), (1, 1, 3), (4, 5, 3)  # speakers, takes, unknown words
COLUMNS = "run said", "answer", "best word", "unknown rejected", "sure answers", "of those, right"
SURE = 0.9


def trained(clips: Sequence[Clip], folder: Path, overrides: Sequence[str] = ()) -> Path:
    for clip in clips:
        take = folder / "clips" / clip.speaker / clip.label / clip.path.name
        take.parent.mkdir(parents=True, exist_ok=True)
        take.symlink_to(clip.path)
    places = f"data.root='{folder / 'clips'}'", f"run_dir='{folder / 'run'}'"
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        command(["train", "data=folders", "protocol=all", *places, *overrides])
    return folder / "run"


def sureness(answer: Answer, label: str) -> list[float]:
    """Whether the answer is sure, and if so whether it is right."""
    sure = (answer.confidence or 0) >= SURE
    return [sure, answer.label == label if sure else np.nan]


def outcome(answer: Answer, label: str, known: bool, said: float) -> list[float]:
    """A row of COLUMNS, with NaN where one does not apply."""
    if not known:
        return [np.nan] * 3 + [answer.label is None, *sureness(answer, label)]
    best = [next(iter(word.candidates)) for word in answer.words]
    return [said, answer.label == label, best == [label], np.nan, *sureness(answer, label)]


def groups_of(speakers: list[str], size: int) -> Iterator[tuple[str, list[str]]]:
    """No group mixes the two halves. A half's last group is filled up from its first."""
    for half, names in ("development", speakers[:TUNED]), ("untouched", speakers[TUNED:]):
        for first in range(0, len(names), size):
            yield half, (names * 2)[first : first + size]


def shares(rows: Sequence[Sequence[float]]) -> list[str]:
    return ["" if np.isnan(c).all() else f"{np.nanmean(c):.1%}" for c in np.array(rows, float).T]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("overrides", nargs="*")
    options = parser.parse_intermixed_args()
    corpus = read_miracl(options.root.absolute())
    speakers, words = (sorted({getattr(c, key) for c in corpus}) for key in ("speaker", "label"))
    table = []
    for size, takes, unknown in TRIALS:
        results = defaultdict(list)
        for number, (half, group) in enumerate(groups_of(speakers, size)):
            known = set(np.random.default_rng(number).permutation(words)[unknown:])
            clips = [(int(clip.path.name), clip) for clip in corpus if clip.speaker in group]
            taught = [clip for take, clip in clips if take <= takes and clip.label in known]
            with tempfile.TemporaryDirectory() as folder:
                run = trained(taught, Path(folder), options.overrides)
                model, metrics = lipread.load(run), json.loads((run / "metrics.json").read_text())
            said = metrics["answer_accuracy"] if size == 1 and takes > 1 else np.nan
            for clip in (clip for take, clip in clips if take > 5):
                row = outcome(model.predict(clip.path), clip.label, clip.label in known, said)
                results[half].append(row)
        results["all"] = [row for rows in results.values() for row in rows]
        table += [[size, takes, unknown, half, *shares(rows)] for half, rows in results.items()]
    print_table("Takes 6 to 10", ["speakers", "takes", "unknown words", "half", *COLUMNS], table)


if __name__ == "__main__":
    main()
