"""Sweeps through Hydra's launchers."""

import json
import shlex

import pytest
from joblib.externals.loky.process_executor import TerminatedWorkerError
from support.runs import array_manifest, command, evaluate, refusal, train

from lipread.experiment import training


@pytest.fixture
def manifest(tmp_path):
    return array_manifest(tmp_path / "José clips (1)", speakers="ab", noise=2)


@pytest.mark.parametrize(
    "launcher", [["joblib", "hydra.launcher.n_jobs=2"], ["submitit_local"]], ids=lambda o: o[0]
)
def test_a_launchers_jobs_merge_though_one_fails(manifest, tmp_path, capsys, launcher):
    name, *options = launcher
    arguments = "model=hmm", "fold=9,0,1", f"hydra/launcher={name}", *options, "--multirun"
    assert refusal(train, manifest, tmp_path / "sweep", *arguments) == "error: 1 of 3 jobs failed"
    failure = capsys.readouterr().err.splitlines()[-1]
    assert failure.startswith("failed: fold=9: this run has folds 0 to 1; to run it again: ")
    (merged,) = tmp_path.glob("sweep/*/metrics.json")
    assert json.loads(merged.read_text()) == train(manifest, tmp_path / "alone", "model=hmm")


def test_a_failed_job_runs_again_alone(manifest, tmp_path, monkeypatch, capsys):
    sweep, train_fold = tmp_path / "sweep", training._train_fold

    def flaky(run, number, *arguments):
        if (run.settings["seed"], number) == (1, 0):
            raise MemoryError("no room\nat all")
        train_fold(run, number, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(training, "_train_fold", flaky)
        stop = refusal(train, manifest, sweep, "seed=1,2", "fold=0,1", "--multirun")
    assert stop == "error: 1 of 4 jobs failed"
    assert [row["unfinished"] for row in evaluate(sweep)] == [[0], []]
    assert "unfinished: fold=0" in command("evaluate", sweep)

    cause, again = capsys.readouterr().err.splitlines()[-1].split("; to run it again: ")
    assert cause == "failed: MemoryError: no room"
    before = {path: path.stat().st_mtime_ns for path in sweep.glob("*/folds/*/*")}
    command(*shlex.split(again)[1:])
    assert all(path.stat().st_mtime_ns == then for path, then in before.items())
    assert train(manifest, tmp_path / "alone", "seed=1").items() <= evaluate(sweep)[0].items()


def test_a_sweeps_folder_is_one_table(manifest, tmp_path):
    sweep = tmp_path / "sweep"
    places = f"data.root='{manifest}'", f"run_dir='{sweep}'"
    printed = command("train", "data=manifest", *places, "--multirun", "model=diffnet,hmm")
    assert printed.startswith(command("evaluate", sweep))
    rows = evaluate(sweep)
    assert [row["settings"]["model"]["name"] for row in rows] == ["diffnet", "hmm"]
    for row, line in zip(rows, command("evaluate", sweep).splitlines()[1:], strict=True):
        assert f"{evaluate(row['run'])['accuracy']:.1%}" in line
    assert "name one of its runs" in refusal(evaluate, sweep, "--manifest", manifest)

    next(sweep.glob("*/metrics.json")).unlink()  # as if no job knew that it was the last
    assert evaluate(sweep) == rows


def test_a_lone_job_is_refused_with_no_word_from_hydra(tmp_path, capsys):
    assert "no such file" in refusal(train, tmp_path / "gone.csv", tmp_path / "run")
    assert capsys.readouterr().err == ""


def test_a_job_that_is_killed_gives_one_line(manifest, tmp_path, monkeypatch):
    def killed(*_):
        raise TerminatedWorkerError("A worker was terminated.\nMore advice.")

    monkeypatch.setattr("joblib.Parallel.__call__", killed)
    stop = refusal(train, manifest, tmp_path / "sweep", "hydra/launcher=joblib", "--multirun")
    assert "gave up (TerminatedWorkerError: A worker was terminated.)" in stop


@pytest.mark.parametrize("root", ["2027_01_02", "José's clips (1), [all]"])
def test_paths_stay_as_typed(tmp_path, monkeypatch, root):
    monkeypatch.chdir(tmp_path)
    array_manifest(tmp_path, speakers="ab", takes=1).rename(root)
    places = f"data.root={root}", "cache_dir=007", "run_dir=1.10"
    command("train", "data=manifest", "model=hmm", "fold=0", *places)
    assert {path.name for path in tmp_path.iterdir() if path.is_dir()} == {"007", "1.10"}


@pytest.mark.parametrize(("typed", "meant"), [("1e3", "1e3"), ("~/sweep", "home/sweep")])
def test_a_sweeps_folder_stays_as_typed(manifest, tmp_path, monkeypatch, typed, meant):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    places = f"data.root={manifest}", f"run_dir={typed}"
    command("train", "data=manifest", "model=hmm", "fold=0", *places, "--multirun")
    names = sorted(path.name[:12] for path in (tmp_path / meant).iterdir())
    assert names == ["manifest-hmm", "multirun.yam"]
    assert not (tmp_path / "~").exists()
