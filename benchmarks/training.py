"""Runs for the scripts that measure accuracy. A finished run is not trained again."""

import contextlib
import csv
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from lipread.cli import main
from lipread.corpora import Clip
from lipread.experiment.predictions import Prediction
from lipread.experiment.runs import Run
from lipread.reports.words import word_errors


def trained(folder: Path, root: Path, *overrides: str) -> Run:
    """`lipread train`, with what it prints kept out of the tables."""
    with contextlib.redirect_stdout(sys.stderr):
        main(["train", f"data.root={root}", f"run_dir={folder}", *overrides])
    return Run.open(folder)


def write_manifest(path: Path, clips: Iterable[tuple[Clip, bool]]) -> Path:
    """Each clip comes with whether it is for testing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "speaker", "label", "split"])
        for clip, tests in clips:
            writer.writerow([clip.path, clip.speaker, clip.label, "test" if tests else "train"])
    return path


def word_error(predictions: Sequence[Prediction]) -> tuple[float, float, float]:
    """In percent, then the ends of its 95% interval."""
    figures = word_errors([(p.clip.speaker, p.pairs) for p in predictions])
    low, high = figures["word_error_interval"]
    return 100 * figures["word_error_rate"], 100 * low, 100 * high


def with_interval(value: float, low: float, high: float, digits: int = 1) -> str:
    return f"{value:z.{digits}f} ({low:z.{digits}f} to {high:z.{digits}f})"
