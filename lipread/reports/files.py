"""The results that a finished run keeps."""

import csv
import io

from lipread.common.storage import read_json, write_bytes, write_json
from lipread.experiment.predictions import saved_predictions
from lipread.experiment.runs import Run
from lipread.experiment.training import finish
from lipread.reports.metrics import Metrics, measure


def results_of(run: Run) -> Metrics:
    """The metrics of a run whose folds are all trained. Its last files are written only once."""
    if not (run.metrics_file.exists() and run.model.exists()):
        finish(run)
        _write_results(run)
    return read_json(run.metrics_file)


def _write_results(run: Run) -> None:
    predictions, table = saved_predictions(run), io.StringIO()
    writer = csv.writer(table)
    writer.writerow(["path", "speaker", "label", "prediction", "right", "fold", "answer"])
    for p in predictions:
        texts = str(p.clip.path), p.clip.speaker, p.clip.label, p.label
        writer.writerow([*map(_as_text, texts), int(p.right), p.fold, _as_text(p.answer or "")])
    # Without the byte-order mark, Excel misreads accents.
    write_bytes(run.folder / "predictions.csv", table.getvalue().encode("utf-8-sig", "replace"))
    write_json(run.metrics_file, measure(run, predictions))


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell
