"""The check of a variant on its first use, with probes that need no Triton."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
import torch
from support.kernels import no_verdicts

from seqbatch.kernels import KernelWarning, kernel_name, note_kernel, recording_kernels, verdicts
from seqbatch.kernels.verdicts import Mismatch, compare, passes

CPU, CARDS = torch.device("cpu"), [torch.device("cuda", index) for index in range(2)]


@pytest.fixture(autouse=True)
def _new_process(monkeypatch):
    monkeypatch.setattr(verdicts, "is_capturing", lambda _: False)
    with no_verdicts():
        yield


def test_each_card_and_variant_has_one_verdict_and_each_card_one_warning():
    def check(variant, device):
        time.sleep(0.01)
        if variant != "right" and device == CARDS[1]:
            raise Mismatch("its value is off")

    probe = Mock(side_effect=check)
    cases = [(variant, card) for variant in ("right", "wrong", "worse") for card in CARDS]
    with (
        pytest.warns(KernelWarning, match="cuda:1: its value") as said,
        ThreadPoolExecutor(18) as pool,
    ):
        found = list(pool.map(lambda case: passes("a sum", probe, *case), 3 * cases))
    assert found == 3 * [True, True, True, False, True, False]
    assert (probe.call_count, len(said)) == (6, 1)


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError(), MemoryError(), RuntimeError("Triton Error [CUDA]: out of memory")],
)
def test_running_out_of_memory_is_no_verdict(error):
    probe = Mock(side_effect=[error, None])
    with pytest.raises(type(error)):
        passes("a sum", probe, 1, CPU)
    assert passes("a sum", probe, 1, CPU)


def test_a_kernel_that_needs_too_much_shared_memory_fails():
    error = pytest.importorskip("triton").OutOfResources(2**17, 2**16, "shared memory")
    with pytest.warns(KernelWarning, match="shared memory"):
        assert not passes("a sum", Mock(side_effect=error), 1, CPU)


def test_a_probe_is_apart_from_its_callers_modes_and_record():
    def probe(_, device):
        note_kernel("triton")
        product = torch.ones(1, 1) @ torch.ones(1, 1)
        assert (product.dtype, product.device, product.is_inference()) == (
            torch.float32,
            CPU,
            False,
        )
        assert kernel_name(device) == "torch"
        assert not passes("another kernel", Mock(), 1, device)

    with (
        torch.inference_mode(),
        torch.autocast("cpu"),
        torch.device("meta"),
        recording_kernels() as ran,
    ):
        assert passes("a sum", probe, 1, CPU)
    assert not ran


@pytest.mark.parametrize(
    "found", [[2.01, -math.inf], [math.nan, -math.inf], [2.0, -1e30], [2.0, math.inf], [2.0]]
)
def test_only_rounding_is_forgiven(found):
    expected = torch.tensor([2.0, -math.inf])
    compare("value", expected + 1e-4, expected, 1e-3)
    with pytest.raises(Mismatch, match="its value"):
        compare("value", torch.tensor(found), expected, 1e-3)
