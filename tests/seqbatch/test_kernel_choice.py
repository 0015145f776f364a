"""Which kind of kernel a device gets, and the record of which ran."""

import threading

import pytest
import torch
from support.kernels import no_verdicts
from torch.testing import assert_close

import hmm
from diffnet import DiffusionNetwork
from seqbatch.kernels import KernelWarning, choice, kernel_name, note_kernel, recording_kernels

CARD = torch.device("cuda", 0)


@pytest.fixture
def card(monkeypatch, tmp_path):
    """All that Triton needs, as far as the choice can tell."""
    (tmp_path / "Python.h").touch()
    monkeypatch.setattr(choice, "_triton_can_launch", choice._triton_can_launch.__wrapped__)
    monkeypatch.setattr(choice.sysconfig, "get_path", lambda *_: tmp_path)
    monkeypatch.setattr(choice, "find_spec", lambda _: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5))
    monkeypatch.setenv("CC", "sh")
    with no_verdicts():
        assert kernel_name(CARD) == "triton"
        yield


@pytest.mark.parametrize("lacking", ["compiler", "headers", "not installed", "sm_61"])
def test_cuda_takes_the_plain_loop_where_triton_could_not_launch(
    lacking, card, monkeypatch, tmp_path
):
    if lacking == "compiler":
        monkeypatch.setenv("CC", str(tmp_path / "cc"))
    elif lacking == "headers":
        (tmp_path / "Python.h").unlink()
    elif lacking == "sm_61":
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (6, 1))
    else:
        monkeypatch.setattr(choice, "find_spec", lambda _: None)
    with pytest.warns(KernelWarning, match=lacking) as said:
        assert [kernel_name(CARD), kernel_name(CARD)] == ["torch", "torch"]
    assert len(said) == 1


def test_kernels_that_triton_cannot_load_are_done_without(card, monkeypatch, tmp_path):
    (tmp_path / "unloadable.py").write_text("raise AttributeError('triton has no knobs')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.warns(KernelWarning, match="no knobs"):
        assert choice.triton_module("unloadable", CARD) is None


def both_libraries():
    torch.manual_seed(0)
    net, x = DiffusionNetwork(3, 2, learn_initial=True), torch.randn(2, 5, 3, requires_grad=True)
    with recording_kernels() as ran:
        total = net(x) + hmm.log_likelihood(torch.zeros(3), torch.zeros(3, 3), x)
        return ran, (total, *torch.autograd.grad(total.sum(), [x, net.weight]))


def test_the_variable_forces_the_plain_path_on_every_device(card, monkeypatch):
    usual, expected = both_libraries()
    monkeypatch.setenv("DIFFNET_KERNELS", "torch")
    forced, found = both_libraries()
    assert (usual, forced, kernel_name(CARD)) == ({"numba"}, {"torch"}, "torch")
    assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_a_bad_value_of_the_variable_is_refused(monkeypatch):
    monkeypatch.setenv("DIFFNET_KERNELS", "plain")
    with pytest.raises(ValueError, match="DIFFNET_KERNELS must be auto or torch, not 'plain'"):
        both_libraries()


def test_threads_keep_records_of_their_own():
    meeting, found = threading.Barrier(2, timeout=60), {}

    def work(*names):
        with recording_kernels() as ran:
            meeting.wait()
            for name in names:
                note_kernel(name)
            meeting.wait()
        found[names] = str(ran)

    other = threading.Thread(target=work, args=["triton", "torch"])
    other.start()
    work("numba")
    other.join()
    assert found == {("numba",): "numba", ("triton", "torch"): "torch+triton"}


def test_a_record_keeps_backward_passes_on_its_thread_and_holds_the_records_within_it():
    with recording_kernels() as outer:
        assert not torch.autograd.is_multithreading_enabled()
        with recording_kernels():
            note_kernel("numba")
    assert outer == {"numba"}
    assert torch.autograd.is_multithreading_enabled()
