import pytest
import torch

from seqbatch import kernels


@pytest.mark.parametrize("lacking", ["compiler", "headers", "triton"])
def test_cuda_takes_the_plain_loop_where_triton_could_not_launch(lacking, monkeypatch, tmp_path):
    (tmp_path / "Python.h").touch()
    monkeypatch.setattr(kernels, "_triton_can_launch", kernels._triton_can_launch.__wrapped__)
    monkeypatch.setattr(kernels.sysconfig, "get_path", lambda *_: tmp_path)
    monkeypatch.setattr(kernels, "find_spec", lambda _: True)
    monkeypatch.setenv("CC", "sh")
    assert kernels.kernel_name(torch.device("cuda")) == "triton"
    if lacking == "compiler":
        monkeypatch.setenv("CC", str(tmp_path / "cc"))
    elif lacking == "headers":
        (tmp_path / "Python.h").unlink()
    else:
        monkeypatch.setattr(kernels, "find_spec", lambda _: None)
    assert kernels.kernel_name(torch.device("cuda")) == "torch"
