import threading

import pytest
import torch

from seqbatch.kernels import thread_pool


@pytest.fixture(params=["torch's threads", "a pool"], autouse=True)
def _three_threads(request, monkeypatch):
    if request.param == "a pool":
        monkeypatch.setattr(thread_pool, "_PARALLEL", None)
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


def test_every_thread_runs_the_job_at_once():
    barrier, seen = threading.Barrier(3, timeout=30), set()

    def job():
        barrier.wait()
        seen.add(threading.get_ident())

    thread_pool.on_all_threads(job)
    assert len(seen) == 3
    assert torch.get_num_threads() == 3


def test_an_error_on_another_thread_reaches_the_caller():
    def job():
        if threading.current_thread() is not threading.main_thread():
            raise KeyError("lost")

    with pytest.raises(KeyError, match="lost"):
        thread_pool.on_all_threads(job)
