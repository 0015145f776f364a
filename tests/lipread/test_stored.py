"""Runs stored by earlier releases must open whole and read as they did.

Never make the files under tests/stored again. Add a folder for each new format instead.
"""

import json
from pathlib import Path

import pytest
from support.runs import command

from lipread.corpora import Clip
from lipread.experiment.runs import Run
from lipread.prediction.model_file import read_model

RUNS = sorted((Path(__file__).parents[1] / "stored").glob("*/*/run.json"))


def scores_of(run, clip):
    return read_model(Run.open(run).model_file(0)).pipelines[0]([Clip(clip).identified()])[0]


@pytest.mark.parametrize(
    "run", [path.parent for path in RUNS], ids=lambda run: f"{run.parent.name}-{run.name}"
)
def test_a_stored_run_reads_a_clip_as_it_did(run):
    expected = json.loads((run / "expected.json").read_text())
    clip = run.parent / expected["clip"]
    # Tracked contours differ a little between versions of OpenCV, and more between lip models.
    tolerance = expected.get("tolerance")
    assert scores_of(run, clip) == pytest.approx(expected["scores"], rel=1e-3, abs=tolerance)
    assert json.loads(command("predict", run, clip, "--json"))[0]["label"] == expected["label"]
