"""Scoring saved models again, and the model files themselves."""

import json
import shutil

import numpy as np
import pytest
from support.runs import (
    array_corpus,
    array_manifest,
    command,
    evaluate,
    predictions_of,
    refusal,
    train,
    write_manifest,
)

import lipread
from lipread.common.storage import write_tensors
from lipread.reports.text import summary


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    train(array_manifest(folder / "data", noise=2), folder / "run")
    return folder


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained / "run", tmp_path / "run")


def test_it_scores_the_models_and_not_the_saved_results(run):
    metrics = json.loads((run / "metrics.json").read_text())
    assert evaluate(run) == metrics
    shutil.copy(run / "folds/01/model.safetensors", run / "folds/00/model.safetensors")
    assert evaluate(run)["by_speaker"]["a"] != metrics["by_speaker"]["a"]


def test_a_known_speakers_clips_go_to_the_model_that_never_saw_them(trained, run):
    rows = [{**row, "split": ""} for row in array_corpus(run.parent / "again", noise=2)]
    manifest = write_manifest(run.parent / "again/clips.csv", rows)
    assert evaluate(run, "--manifest", manifest) == evaluate(run)


def test_new_speakers_and_new_words(run, tmp_path):
    manifest = array_manifest(
        tmp_path / "new", speakers="xy", words=["up", "down", "wave", "new"], seed=5
    )
    metrics = evaluate(run, "--manifest", manifest)
    assert (metrics["clips"], metrics["right"], metrics["untrained_words"]) == (8, 6, ["new"])
    assert (run / "confusion-clips.png").exists()


def test_scoring_training_clips_says_so(tmp_path):
    manifest = array_manifest(tmp_path)
    train(manifest, tmp_path / "run", "protocol=all", "protocol.folds=0")
    assert "No accuracy" in command("evaluate", tmp_path / "run")
    assert "trained on 9 of these" in command("evaluate", tmp_path / "run", "--manifest", manifest)


def test_a_changed_test_clip_is_refused(tmp_path):
    train(array_manifest(tmp_path), tmp_path / "run")
    np.save(tmp_path / "5.npy", np.ones((9, 4)))
    assert "5.npy: the clip has changed" in refusal(evaluate, tmp_path / "run")


def test_two_runs_are_compared_clip_by_clip(trained, run, tmp_path):
    manifest = trained / "data/clips.csv"
    worse = train(manifest, tmp_path / "worse", "features=arrays", "features.components=1")
    comparison = evaluate(run, tmp_path / "worse")
    assert comparison["difference"] == pytest.approx(worse["accuracy"] - evaluate(run)["accuracy"])
    assert comparison["only_first_right"] > comparison["only_second_right"]
    assert evaluate(run, run)["p_value"] == 1
    assert "McNemar" in command("evaluate", run, tmp_path / "worse")
    train(manifest, tmp_path / "holdout", "protocol=holdout")
    assert "same clips" in refusal(evaluate, run, tmp_path / "holdout")


def test_a_model_cut_short_is_refused(run):
    path = run / "folds/01/model.safetensors"
    path.write_bytes(path.read_bytes()[:-10])
    assert f"{path}: the model is cut short" in refusal(evaluate, run)


def test_newer_formats_are_refused(run):
    path = run / "folds/00/model.safetensors"
    write_tensors(path, "model", 99, {}, {})
    assert "model has a newer format (99)" in refusal(evaluate, run)
    (run / "run.json").write_text('{"format": 99}')
    assert "run has a newer format (99)" in refusal(evaluate, run)


def test_the_answer_accuracy_is_what_predict_gets(tmp_path):
    rows = array_corpus(tmp_path, speakers="a", noise=1.5, takes=6)
    np.save(tmp_path / "5.npy", np.random.default_rng(2).normal(size=(15, 4)))  # no word at all
    for row in rows[4::6]:
        row["split"] = "test"
    metrics = train(write_manifest(tmp_path / "clips.csv", rows), tmp_path / "run", "protocol=once")
    tested = [row for row in rows if row["split"] == "test"]
    model = lipread.load(tmp_path / "run")
    answers = [model.predict(tmp_path / row["path"]).label for row in tested]
    right = sum(answer == row["label"] for answer, row in zip(answers, tested, strict=True))
    assert 0 < right < len(tested)
    assert metrics["answer_accuracy"] == right / len(tested)
    assert metrics["rejected"] == answers.count(None) > 0
    assert [row["answer"] or None for row in predictions_of(tmp_path / "run")] == answers
    assert evaluate(tmp_path / "run") == metrics
    assert summary(metrics)[0].startswith(f"Accuracy {metrics['accuracy']:.1%}")
    headline = summary(metrics | {"protocol": "all"})[0]
    assert headline.startswith(f"Answer accuracy {metrics['answer_accuracy']:.1%}")


def test_a_folder_that_is_no_run_is_refused(tmp_path):
    assert "no run.json" in refusal(evaluate, tmp_path)


@pytest.mark.parametrize("option", ["--picture", "--report"])
def test_another_kind_of_file_is_not_overwritten(run, option):
    before = (run / "predictions.csv").read_bytes()
    with pytest.raises(SystemExit):
        command("evaluate", run, option, run / "predictions.csv")
    assert (run / "predictions.csv").read_bytes() == before
