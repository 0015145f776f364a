"""Runs from the command line: what they write, what they refuse, and how they resume."""

import errno
import json
import re
import shutil

import numpy as np
import pytest
import torch
import yaml
from support.kernels import ROOT, run_python
from support.runs import (
    array_corpus,
    array_manifest,
    command,
    contents,
    evaluate,
    predictions_of,
    refusal,
    train,
    write_manifest,
)

from lipread.corpora import load_corpus
from lipread.experiment import sharing, training
from lipread.prediction.model_file import read_model


@pytest.fixture
def manifest(tmp_path):
    return array_manifest(tmp_path / "José clips (1)")


def models(run):
    files = sorted(run.glob("folds/*/model.safetensors"))
    return [read_model(file).pipelines[0].state_dict() for file in files]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A run on the clips of `manifest`, with the defaults."""
    folder = tmp_path_factory.mktemp("whole")
    train(array_manifest(folder), folder / "run")
    return folder / "run"


def noisy_answers(folder, change=None):
    metrics = train(array_manifest(folder, noise=2, change=change), folder / "run")
    assert 0.5 < metrics["accuracy"] < 1
    return [row["prediction"] for row in predictions_of(folder / "run")]


@pytest.fixture(scope="module")
def plain_answers(tmp_path_factory):
    return noisy_answers(tmp_path_factory.mktemp("plain"))


def test_the_scripts_run_the_demo_from_end_to_end(tmp_path):
    printed = run_python(ROOT / "train.py", "run_dir=run", cwd=tmp_path)
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert "synthetic" in printed
    assert 0.7 < metrics["accuracy"] < 1
    assert json.loads(run_python(ROOT / "evaluate.py", "run", "--json", cwd=tmp_path)) == metrics
    assert (tmp_path / "run/confusion.png").read_bytes().startswith(b"\x89PNG")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize(("model", "paths"), [("diffnet", 48), ("diffnet_paper", 20)])
def test_a_run_records_itself(manifest, tmp_path, model, paths):
    run = tmp_path / "run"
    metrics = train(manifest, run, f"model={model}", "seed=7", "device=cpu")
    config = yaml.safe_load((run / "config.yaml").read_text())
    assert (config["seed"], config["model"]["paths"], config["features"]["name"]) == (
        7,
        paths,
        "arrays",
    )
    result = json.loads((run / "folds/02/result.json").read_text())
    assert (result["kernel"], result["versions"]["torch"]) == (
        "numba",
        torch.__version__.split("+")[0],
    )
    assert len(models(run)) == 3
    assert sum(row["label"] == row["prediction"] for row in predictions_of(run)) == metrics["right"]
    assert metrics["accuracy"] > 0.8


def test_shuffled_labels_score_at_chance(tmp_path):
    rows = array_corpus(tmp_path, speakers="abcd", takes=15)
    labels = np.random.default_rng(0).permutation([row["label"] for row in rows])
    shuffled = [row | {"label": label} for row, label in zip(rows, labels, strict=True)]
    assert train(write_manifest(tmp_path / "true.csv", rows), tmp_path / "true")["accuracy"] > 0.9
    metrics = train(write_manifest(tmp_path / "shuffled.csv", shuffled), tmp_path / "shuffled")
    assert abs(metrics["accuracy"] - 1 / 3) < 3 * (2 / 9 / len(rows)) ** 0.5


def test_nothing_in_a_model_depends_on_its_test_speaker(manifest, whole, tmp_path):
    for number in range(12):  # all of the first speaker
        np.save(
            manifest.with_name(f"{number}.npy"), np.random.default_rng(number).normal(9, 9, (30, 4))
        )
    train(manifest, tmp_path / "after")
    before, after = models(whole), models(tmp_path / "after")
    torch.testing.assert_close(after[0], before[0], rtol=0, atol=0)
    with pytest.raises(AssertionError):  # so the cache did not hide the change either
        torch.testing.assert_close(after[1], before[1])


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x * np.float32(1e-4),
        lambda x: x * np.float32(1e4),
        lambda x: x + np.float32(1e4),
        lambda x: x * np.float32([1e-4, 1, 1e4, 1]),
        lambda x: np.c_[x, np.full(len(x), 0.3, np.float32)],
        lambda x: np.c_[x, x],
    ],
)
def test_units_and_idle_features_change_no_answer(plain_answers, tmp_path, change):
    assert noisy_answers(tmp_path, change) == plain_answers


def test_one_frame_clips_and_outliers_train_and_score(manifest, tmp_path):
    np.save(manifest.with_name("0.npy"), np.ones((1, 4)))
    np.save(manifest.with_name("13.npy"), np.r_[np.zeros((30, 4)), np.full((1, 4), 100)])
    assert train(manifest, tmp_path / "run")["accuracy"] > 0.7
    assert all(t.isfinite().all() for state in models(tmp_path / "run") for t in state.values())


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_an_interrupted_run_resumes_to_the_same_result(
    manifest, whole, tmp_path, monkeypatch, failure
):
    expected, run = json.loads((whole / "metrics.json").read_text()), tmp_path / "run"

    def fsync(_):
        if (run / "folds/01/model.safetensors").exists():
            raise failure

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", fsync)
        patch.setattr(training, "most_at_once", lambda *_: 1)
        with pytest.raises(SystemExit):
            train(manifest, run)
    assert "2 of 3 folds are not trained" in refusal(evaluate, run)
    first = (run / "folds/00/model.safetensors").stat().st_mtime_ns
    assert train(manifest, run) == expected
    assert (run / "folds/00/model.safetensors").stat().st_mtime_ns == first
    torch.testing.assert_close(models(run), models(whole), rtol=0, atol=0)


def test_folds_at_work_together_give_what_they_do_in_turn(manifest, whole, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "most_at_once", lambda *_: 3)
    train(manifest, tmp_path / "run")
    torch.testing.assert_close(models(tmp_path / "run"), models(whole), rtol=1e-3, atol=1e-4)


def test_folds_that_share_batches_learn_what_they_would_alone(manifest, tmp_path, monkeypatch):
    train(manifest, tmp_path / "shared", "model=hmm")
    monkeypatch.setattr(sharing, "_MOST_BYTES", 0)
    train(manifest, tmp_path / "alone", "model=hmm")
    shared, alone = (
        [
            {k: v for k, v in state.items() if "verifier" not in k}
            for state in models(tmp_path / run)
        ]
        for run in ("shared", "alone")
    )
    torch.testing.assert_close(shared, alone, rtol=2e-3, atol=2e-3)


def test_a_folder_with_another_run_is_left_alone(manifest, whole, tmp_path):
    run = shutil.copytree(whole, tmp_path / "run")
    before = contents(run)
    assert "seed=0 and not 3" in refusal(train, manifest, run, "seed=3")
    np.save(manifest.with_name("0.npy"), np.ones((9, 4)))
    assert "other data" in refusal(train, manifest, run)
    assert contents(run) == before
    (run / "run.json").unlink()
    assert "no run" in refusal(train, manifest, run)


def test_names_stay_text_and_stay_inside_the_run(tmp_path):
    manifest = array_manifest(
        tmp_path / "data", speakers=["../x", "/y"], words=["=1+1", "<b>", "$\\x$ [/b]"]
    )
    before, run = contents(tmp_path), tmp_path / "deep/run"
    train(manifest, run)
    assert "$\\x$ [/b]" in command("evaluate", run)
    assert all(run in path.parents for path in contents(tmp_path).keys() - before.keys())
    assert {row["label"] for row in predictions_of(run)} == {"'=1+1", "<b>", "$\\x$ [/b]"}


def test_a_word_of_one_speaker_is_an_error_and_is_reported(tmp_path):
    rows = [r for r in array_corpus(tmp_path) if r["label"] != "wave" or r["speaker"] == "a"]
    metrics = train(write_manifest(tmp_path / "clips.csv", rows), tmp_path / "run")
    assert metrics["untrained_words"] == ["wave"]
    assert metrics["by_word"]["wave"] == {"accuracy": 0, "right": 0, "clips": 4}


def test_one_word_is_refused_and_not_scored_as_perfect(tmp_path):
    manifest = array_manifest(tmp_path, words=["up"])
    assert "every clip is of 'up'" in refusal(train, manifest, tmp_path / "run")


def test_one_speaker_needs_another_protocol(tmp_path):
    manifest = array_manifest(tmp_path, speakers="a")
    assert "protocol=all" in refusal(train, manifest, tmp_path / "run")
    assert train(manifest, tmp_path / "holdout", "protocol=holdout")["clips"] == 3
    metrics = train(manifest, tmp_path / "all", "protocol=all")
    assert (metrics["clips"], metrics["clips_trained_on"]) == (12, 0)
    assert len(models(tmp_path / "all")) == 4 + 1


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([[0.0] * 4, [np.nan] * 4]), "frame 1 holds NaN"),
        (np.zeros((5, 7)), "7 features a frame, not 4"),
        (np.zeros((5, 2, 2)), "frames × features"),
        (np.zeros((0, 4)), "frames × features"),
        (np.array([{}]), "not a .npy file"),
        (np.zeros((100_001, 4), np.int8), "limits"),
    ],
)
def test_a_bad_clip_is_named_before_the_folder_is_claimed(manifest, tmp_path, array, message):
    np.save(manifest.with_name("20.npy"), array)
    assert re.search(f"20.npy: .*{message}", refusal(train, manifest, tmp_path / "run"))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model=nope", "diffnet_paper"),
        ("protocol.nope=1", "protocol.nope"),
        ("model.nope=1", "has no setting nope"),
        ("cache_gb=-1", "at least 0"),
        ("+data.nope=1", "no setting nope"),
        ("data=demo", "data=folders or data=manifest"),
        ("model.paths=0", "paths must be at least 1"),
        ("model.paths=many", "whole number"),
        ("features=appearance", "made from pictures"),
        ("device=cuda:99", "no such device"),
        ("fold=3", "folds 0 to 2"),
        ("data.root=my clips (1).csv", "my clips (1).csv: no such file"),
        ("model.name=a (b)", "quote such a value twice"),
    ],
)
def test_a_bad_setting_is_refused_in_one_line(manifest, tmp_path, override, message):
    assert message in refusal(train, manifest, tmp_path / "run", override)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("name", "least"), [("avletters", 0.35), ("miracl", 0.6)])
def test_real_speakers_are_read_far_better_than_chance(corpora, tmp_path, name, least):
    """Four speakers, each left out in turn. benchmarks/words.py runs the whole corpora."""
    clips = load_corpus({"name": name, "root": corpora / name}, tmp_path)
    four = sorted({clip.speaker for clip in clips})[:4]
    rows = [{"path": c.path, "speaker": c.speaker, "label": c.label} for c in clips]
    manifest = write_manifest(tmp_path / "four.csv", [r for r in rows if r["speaker"] in four])
    assert train(manifest, tmp_path / "run")["accuracy"] >= least
