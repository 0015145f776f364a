"""Folds on threads."""

import threading
import time

import pytest
import torch

from lipread.common.devices import seeded
from lipread.experiment.overlap import overlapped


def test_folds_are_at_work_together_and_draw_as_they_would_alone(device):
    meeting, draws, threads = threading.Barrier(2, timeout=600), {}, torch.get_num_threads()

    def draw(fold):
        with seeded(fold, device):
            time.sleep(0.01)
            return torch.rand(2).tolist(), torch.rand(2, device=device).tolist()

    def work(fold):
        meeting.wait()
        draws[fold] = draw(fold)

    before = torch.get_rng_state()
    assert len([*overlapped(work, range(4), device, 2)]) == 4
    assert draws == {fold: draw(fold) for fold in range(4)}
    assert draws[0] != draws[1]
    assert torch.get_rng_state().equal(before)
    assert torch.get_num_threads() == threads


def test_an_error_stops_the_other_folds():
    meeting, ended = threading.Barrier(2, timeout=600), []

    def work(fold):
        if fold < 2:
            meeting.wait()
        if fold == 0:
            raise MemoryError
        for _ in range(3000):
            time.sleep(0.01)
        ended.append(fold)

    with pytest.raises(MemoryError):
        list(overlapped(work, range(5), torch.device("cpu"), 2))
    assert not ended
