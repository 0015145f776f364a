"""What a run says, and records, of its kernels."""

import json

import pytest
from support import kernels
from support.runs import array_manifest, command, refusal, train


def kernels_of(run):
    return [
        json.loads(file.read_text())["kernel"] for file in sorted(run.glob("folds/*/result.json"))
    ]


@pytest.fixture
def manifest(tmp_path):
    return array_manifest(tmp_path, speakers="ab", takes=2)


@pytest.mark.filterwarnings("always::seqbatch.kernels.KernelWarning")
def test_a_run_whose_kernels_do_not_compile_says_so_once_and_records_torch(
    manifest, tmp_path, monkeypatch, capsys
):
    for module in "hmm.kernels", "hmm.training.maximisation", "diffnet.kernels.operators":
        monkeypatch.setattr(f"{module}.kernel_name", lambda _: "triton")
    monkeypatch.setattr("lipread.experiment.training.most_at_once", lambda *_: 2)
    with kernels.no_verdicts(), kernels.nothing_compiles():
        metrics = train(manifest, tmp_path / "run", "model=hmm", "device=cpu")
    [line] = [line for line in capsys.readouterr().err.splitlines() if "Triton" in line]
    assert line.startswith("The Triton kernel for ")
    assert line.endswith("of any other that fails.")
    assert kernels_of(tmp_path / "run") == ["torch"] * 2
    assert metrics["accuracy"] > 0.8


def test_a_run_on_the_forced_plain_path_records_torch(manifest, tmp_path, monkeypatch):
    monkeypatch.setenv("DIFFNET_KERNELS", "torch")
    assert train(manifest, tmp_path / "run", "model=diffnet")["accuracy"] > 0.8
    assert kernels_of(tmp_path / "run") == ["torch"] * 2


def test_a_bad_value_of_the_variable_is_one_line(monkeypatch):
    monkeypatch.setenv("DIFFNET_KERNELS", "triton!")
    assert "DIFFNET_KERNELS must be" in refusal(command, "predict", "run", "clip")
