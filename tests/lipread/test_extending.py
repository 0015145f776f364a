"""A model, features and a corpus from files outside the package."""

import json
import shutil
import sys

import pytest
from support.kernels import ROOT
from support.runs import command, evaluate, refusal
from support.videos import write_video

import lipread
from lipread.common.folder_imports import PREFIX
from lipread.common.storage import read_tensors, write_tensors
from lipread.corpora import Clip
from lipread.prediction.model_file import MODEL_FORMAT
from lipread.synthetic import render_clip
from lipread.testing import check_features, check_recogniser

OWN = "gru", "dct", "named"
DRAWING = """
    def figures(self, clip, others):
        from matplotlib.figure import Figure

        yield f"<i>Gates for {clip.batch.labels[0]}", Figure((2, 1))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    shutil.copytree(ROOT / "examples/own", folder / "own")
    with (folder / "own/gru.py").open("a") as file:
        file.write(DRAWING)
    (folder / "clips").mkdir()
    for speaker in range(2):
        for word in "one", "two":
            for take in range(4):
                images = render_clip(0, speaker, word, take).images
                write_video(folder / f"clips/s{speaker}_{word}_{take}.mp4", images)
    train(folder, "run")
    return folder


@pytest.fixture(autouse=True)
def _nothing_imported(folder):
    for name in imported():
        del sys.modules[name]


def imported():
    return [name for name in sys.modules if name in OWN or name.startswith(PREFIX)]


def train(folder, run, *overrides):
    own = f"--config-dir={folder}/own", "data=named", "features=dct", "model=gru"
    places = f"data.root={folder}/clips", f"run_dir={folder}/{run}"
    cheap = "model.steps=30", "features.region=whole", "protocol=all", "protocol.folds=2"
    return command("train", *own, *places, *cheap, *overrides)


def allow(folder):
    return f"--allow={folder}/own/gru.py", f"--allow={folder}/own/dct.py"


def test_the_docs_show_the_example():
    assert (ROOT / "examples/own/gru.py").read_text() in (ROOT / "docs/extending.md").read_text()


def test_the_examples_keep_the_contracts(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder / "own")
    check_recogniser({"_target_": "gru.GRU", "size": 32, "steps": 100})
    clips = [Clip(folder / f"clips/s0_{word}_0.mp4", "s0", word) for word in ("one", "two")]
    check_features({"_target_": "dct.DCT", "order": 3, "dimensions": 2, "region": "whole"}, clips)


def test_it_gets_folds_reports_and_predict(folder):
    metrics = json.loads((folder / "run/metrics.json").read_text())
    assert metrics["accuracy"] > 0.8
    assert evaluate(folder / "run", "--report", *allow(folder)) == metrics
    assert "&lt;i&gt;Gates for two" in (folder / "run/report.html").read_text()
    clip = folder / "clips/s0_two_0.mp4"
    (answer,) = json.loads(command("predict", folder / "run", clip, "--json", *allow(folder)))
    assert answer["label"] == "two"


def test_it_gets_the_cache_sweeps_and_the_paired_test(folder, monkeypatch):
    monkeypatch.setattr("scipy.fft.dctn", None)  # so nothing can be measured again
    assert "model.size_4" in train(folder, "sweep", "model.size=4,64", "--multirun")
    small, usual = sorted(folder.glob("sweep/read-GRU-*"))
    assert evaluate(folder / "run", usual, *allow(folder))["difference"] == 0
    assert "p_value" in evaluate(small, usual, *allow(folder))


def test_it_resumes_unless_its_code_was_edited(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    shutil.rmtree(copy / "run/folds/01")
    train(copy, "run")
    trained = (
        read_tensors(f / "run/model.safetensors", "model", MODEL_FORMAT)[0] for f in (copy, folder)
    )
    assert all(a.equal(b) for a, b in zip(*map(dict.values, trained), strict=True))
    with (copy / "own/gru.py").open("a") as file:
        file.write("# edited\n")
    assert "gru.GRU from before its file was edited" in refusal(train, copy, "run")


def test_loading_imports_nothing_that_is_not_allowed(folder, monkeypatch):
    monkeypatch.chdir(folder / "own")
    monkeypatch.syspath_prepend(folder / "own")
    for arguments in ("evaluate", "../run"), ("predict", "../run", "../clips/s0_two_0.mp4"):
        line = refusal(command, *arguments)
        assert "--allow gru" in line
        assert "--allow dct" in line
    assert not imported()
    assert lipread.load("../run", allow=["gru", "dct"]).words == ["one", "two"]


@pytest.mark.parametrize(
    "model",
    [
        {"name": "builtins:print"},
        {"_target_": "builtins.print"},
        {"_target_": "lipread.common.storage.write_json"},
        {"_target_": "gru.torch.save"},
        {"_target_": "gru.GRU", "steps": 1, "size": 1, "x": {"_target_": "builtins.print"}},
    ],
)
def test_a_model_file_cannot_name_other_code(folder, tmp_path, capsys, model):
    tensors, facts = read_tensors(folder / "run/model.safetensors", "model", MODEL_FORMAT)
    facts["pipelines"][0]["model"] = model
    write_tensors(tmp_path / "model.safetensors", "model", MODEL_FORMAT, tensors, facts)
    with pytest.raises(ValueError, match=r"not one of|--allow|cannot import|no setting"):
        lipread.load(tmp_path, allow=[folder / "own/gru.py", folder / "own/dct.py"])
    assert capsys.readouterr().out == ""
