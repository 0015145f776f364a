"""Training into a folder that already holds a run."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.runs import array_corpus, command, contents, evaluate, refusal

import lipread


def record(folder, **options):
    """Add clips to a `data=folders` corpus."""
    for row in array_corpus(folder / ".new", speakers="a", **options):
        (word := folder / row["label"]).mkdir(exist_ok=True)
        (folder / ".new" / row["path"]).rename(word / f"{len([*word.iterdir()])}.npy")


def teach(folder, *overrides):
    places = f"data.root={folder}/clips", f"run_dir={folder}/run"
    return command("train", "data=folders", *places, "protocol=all", "protocol.folds=2", *overrides)


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    record(folder / "clips", words=["up", "down"], takes=3)
    teach(folder)
    return folder


@pytest.fixture
def taught(first, tmp_path):
    """A copy, so its clips have moved as well."""
    return shutil.copytree(first, tmp_path / "copy")


def test_a_finished_run_is_not_written_again(first):
    before = stamps(first)
    assert "of 6 clips" in teach(first)
    assert stamps(first) == before


def test_a_run_follows_clips_that_have_moved(taught):
    before = stamps(taught / "run/folds")
    teach(taught)
    assert stamps(taught / "run/folds") == before
    assert str(taught) in json.loads((taught / "run/run.json").read_text())["clips"][0]["path"]


def test_new_clips_are_learned_and_the_last_run_is_kept(taught):
    run, before = taught / "run", contents(taught / "run")
    record(taught / "clips", takes=9, seed=1)  # so many that the defaults change
    (taught / "clips/up/0.npy").unlink()
    assert "of 32 clips" in teach(taught)
    assert lipread.load(run).words == ["down", "up", "wave"]
    (earlier,) = run.glob("earlier/*")
    assert contents(earlier) == {earlier / p.relative_to(run): kept for p, kept in before.items()}
    assert evaluate(earlier)["clips"] == 6


@pytest.mark.parametrize("renames", [1, 4, 6, 8])
def test_a_stop_while_a_run_is_replaced_loses_nothing(taught, monkeypatch, renames):
    run, before, count, rename = taught / "run", contents(taught / "run"), [], Path.replace
    record(taught / "clips", words=["up"], takes=1, seed=1)

    def stopping(path, to):
        count.extend([path] * (run in path.parents))
        if len(count) > renames:
            raise KeyboardInterrupt
        return rename(path, to)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", stopping)
        with pytest.raises(SystemExit):
            teach(taught)
    assert lipread.load(run).words == ["down", "up"]
    assert "of 7 clips" in teach(taught)
    (earlier,) = run.glob("earlier/*")
    assert sorted(contents(earlier).values()) == sorted(before.values())


def test_other_settings_or_another_corpus_are_refused(taught):
    before = contents(taught / "run")
    record(taught / "clips", takes=1, seed=1)
    assert "seed=0 and not 1" in refusal(teach, taught, "seed=1")
    assert "other data" in refusal(teach, taught, "fold=0")
    for path in taught.glob("clips/*/[01].npy"):
        np.save(path, np.load(path) + 1)
    assert "other data" in refusal(teach, taught)
    assert contents(taught / "run") == before


def test_a_run_of_format_1_keeps_the_defaults_of_its_day(taught):
    teach(taught)
    stored = json.loads((taught / "run/run.json").read_text())
    stored["settings"]["features"]["components"] = 63
    (taught / "run/run.json").write_text(json.dumps(stored))
    assert "components=63 and not" in refusal(teach, taught)
    (taught / "run/run.json").write_text(json.dumps(stored | {"format": 1}))
    before = stamps(taught)
    assert "of 6 clips" in teach(taught)
    for other in "features.components=5", "model=hmm", "seed=1":
        assert "other settings" in refusal(teach, taught, other)
    assert stamps(taught) == before
