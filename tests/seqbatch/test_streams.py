"""No two jobs share a CUDA stream: on a card, and on a stand-in for torch's pool of 32."""

import itertools
from collections import defaultdict
from contextlib import ExitStack, nullcontext
from typing import NamedTuple
from unittest.mock import Mock

import pytest
import torch

from diffnet.deep.cuda_graph import graphed
from seqbatch.kernels import streams
from seqbatch.kernels.streams import own_stream


class Stream(NamedTuple):
    device: torch.device
    number: int


@pytest.fixture(params=["stand-in", pytest.param("cuda", marks=pytest.mark.cuda)])
def card(request, monkeypatch):
    monkeypatch.setattr(streams, "_streams", {})
    if request.param == "cuda":
        return torch.device("cuda", torch.cuda.device_count() - 1)
    pools = defaultdict(lambda: itertools.cycle(range(32)))
    monkeypatch.setattr(torch.cuda, "Stream", lambda device: Stream(device, next(pools[device])))
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Mock())
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    return torch.device("cuda", 1)


def test_no_fit_gets_a_live_folds_stream_or_another_devices(card):
    with ExitStack() as stack:
        folds = {stack.enter_context(own_stream(card)) for _ in range(4)}
        for _ in range(70):
            torch.cuda.Stream(card)  # other code draws from the pool too
            with graphed(Mock(), None, card) as one, graphed(Mock(), None, card) as other:
                assert len(folds | {one.stream, other.stream}) == 6
                assert one.stream.device == card


def test_more_jobs_than_streams_are_refused(card):
    with ExitStack() as stack:
        taken = set()
        for _ in range(32):
            torch.cuda.Stream(card)
            taken.add(stack.enter_context(own_stream(card)))
        assert len(taken) == 32
        with pytest.raises(RuntimeError, match="fewer fits"):
            stack.enter_context(own_stream(card))
