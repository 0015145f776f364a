"""The runs of a sweep, as one table."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from lipread.experiment.runs import Run
from lipread.reports.files import results_of
from lipread.reports.text import shares

Row = dict[str, Any]


def sweep_rows(folders: Iterable[Path]) -> list[Row]:
    """Each run's settings and unfinished folds, with its metrics once there are none."""
    rows = []
    for run in map(Run.open, folders):
        left = run.unfinished()
        row = {"run": str(run.folder), "settings": run.settings, "unfinished": left}
        # On a network's disk, the last two jobs may each miss that the other has finished.
        rows.append(row | ({} if left else results_of(run)))
    return rows


def sweep_lines(rows: Sequence[Row]) -> list[str]:
    names = [Path(row["run"]).name for row in rows]
    width = max(map(len, names))
    lines = [f"{name:{width}}  {_figure(row)}" for name, row in zip(names, rows, strict=True)]
    return [f"{'Run':{width}}  Result (95% interval)", *lines]


def _figure(row: Row) -> str:
    if row["unfinished"]:
        return f"unfinished: fold={','.join(map(str, row['unfinished']))}"
    if not row["clips"]:
        return "trained, with nothing left out to test on"
    figures = (
        f"{name} {value:6.1%} ({low:.1%} to {high:.1%})"
        for name, value, (low, high), _ in shares(row)
    )
    return f"{', '.join(figures)} on {row['clips']} {'synthetic ' * row['synthetic']}clips"
