"""Two ranks give the result of one."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from support.kernels import ROOT
from support.ranks import TOPOLOGIES, library_fits, torchrun
from support.runs import array_corpus, array_manifest, command, refusal, train, write_manifest
from torch.testing import assert_close

from lipread.common.ranks import own_device
from lipread.prediction.model_file import read_model

EXACT = {
    "hmm": ["model=hmm"],
    "no_hidden_nodes": ["model=diffnet_paper", "model.hidden=0"],
    "hmm_mlp": ["model=hmm_mlp"],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Runs made alone, and then again by two ranks."""
    folder = tmp_path_factory.mktemp("ranks")
    manifest = array_manifest(folder / "data", speakers="ab", takes=5, noise=1.5)
    for name, overrides in EXACT.items():
        # The ranks use the CPU, and on CUDA an MLP would draw other noise.
        train(manifest, folder / "alone" / name, "device=cpu", *overrides)
    rows = array_corpus(folder / "tiny", speakers="ab", words=["up", "down"], takes=1)[::3]
    train(write_manifest(folder / "tiny/clips.csv", rows), folder / "alone/tiny", "model=hmm")
    train(array_manifest(folder / "spoilt", seed=1), folder / "alone/spoilt", "fold=0")
    np.save(folder / "spoilt/2.npy", np.full((3, 4), np.nan))  # only the second rank reads it
    pixels = "features=pixels", "features.region=whole", "model=hmm"
    command("train", "data=folders", *_pictures(folder, "pixels"), *pixels, "fold=0")
    deep = "model=diffnet_deep", "model.steps=2", "features.region=whole"
    command("train", "data=folders", *_pictures(folder, "deep"), *deep, "fold=0")
    torchrun("-m", "support.ranks", folder, cwd=folder)
    return folder


def _pictures(folder, run):
    random = np.random.default_rng(0)
    for speaker, word, take, frame in np.ndindex(2, 2, 3, 8):
        path = folder / f"pictures/{speaker}/{word}/{take}/{frame}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 255, (16, 24), np.uint8)).save(path)
    return f"data.root='{folder}/pictures'", f"run_dir='{folder}/alone/{run}'"


def pipeline_of(run):
    return read_model(run / "folds/00/model.safetensors").pipelines[0]


def result_of(run):
    return json.loads((run / "folds/00/result.json").read_text())


@pytest.mark.parametrize("name", ["diffnet", *TOPOLOGIES])
def test_the_libraries_fit_unequal_shares_as_they_would_the_whole(folder, name):
    first, second = (torch.load(folder / f"rank{rank}.pt")[name] for rank in range(2))
    assert_close(first, second, rtol=0, atol=0)
    assert_close(first, library_fits(slice(None))[name], rtol=1e-6, atol=1e-6)
    with pytest.raises(AssertionError):  # the larger share alone is not enough
        assert_close(first, library_fits(slice(7, None))[name], rtol=0.01, atol=0.01)


@pytest.mark.parametrize(
    ("name", "ranks"),
    [("hmm", 2), ("no_hidden_nodes", 2), ("pixels", 2), ("hmm_mlp", 1), ("tiny", 1)],
)
def test_a_run_is_the_same_and_only_the_first_rank_writes_it(folder, name, ranks):
    alone, shared = folder / "alone" / name, folder / "rank0" / name
    assert result_of(shared)["ranks"] == ranks
    assert result_of(shared)["labels"] == result_of(alone)["labels"]
    for part in "features", "recogniser":
        states = (pipeline_of(run).get_submodule(part).state_dict() for run in (shared, alone))
        assert_close(*states, rtol=2e-3, atol=2e-3)
    assert pipeline_of(shared).facts["curve"] == pytest.approx(
        pipeline_of(alone).facts["curve"], 1e-4
    )
    assert not (folder / "rank1").exists()


def test_ranks_train_one_deep_model(folder):
    for rank in range(2):
        assert torch.load(folder / f"rank{rank}.pt")["deep_answers"] == [0] * 8 + [1] * 8
    assert result_of(folder / "rank0/deep")["ranks"] == 2


def test_a_clip_that_one_rank_refuses_stops_both(folder):
    for rank in range(2):
        assert "2.npy: frame 0 holds NaN" in torch.load(folder / f"rank{rank}.pt")["spoilt"]
    assert not (folder / "rank0/spoilt").exists()


def test_torchrun_trains_the_default_model_within_its_sampling_error(tmp_path):
    manifest = array_manifest(tmp_path / "data", speakers="ab", takes=20)
    arguments = "data=manifest", "data.root=data/clips.csv", "model=diffnet", "run_dir=shared"
    assert torchrun(ROOT / "train.py", *arguments, cwd=tmp_path).count("Accuracy") == 1
    assert result_of(tmp_path / "shared")["ranks"] == 2

    def levels(name):
        return pipeline_of(tmp_path / name).recogniser.bank.networks.weight

    for seed in range(2):
        train(manifest, tmp_path / f"seed{seed}", f"seed={seed}", "model=diffnet", "fold=0")
    between_seeds = (levels("seed0") - levels("seed1")).norm()
    assert (levels("shared") - levels("seed0")).norm() < 2 * between_seeds
    assert between_seeds < levels("seed0").norm() / 10
    features = (pipeline_of(tmp_path / name).features.state_dict() for name in ("shared", "seed0"))
    assert_close(*features, rtol=1e-3, atol=1e-3)


def test_torchrun_refuses_a_sweep(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "test")
    monkeypatch.setenv("WORLD_SIZE", "2")
    refusal(train, array_manifest(tmp_path), tmp_path / "run", "--multirun")
    assert "one run at a time" in capsys.readouterr().err


def test_more_ranks_than_gpus_take_them_in_turn(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    for name, value in ("TORCHELASTIC_RUN_ID", "test"), ("WORLD_SIZE", "4"), ("LOCAL_RANK", "3"):
        monkeypatch.setenv(name, value)
    assert [*map(own_device, ["auto", "cuda", "cuda:0", "cpu"])] == [
        *["cuda:1"] * 2,
        "cuda:0",
        "cpu",
    ]
