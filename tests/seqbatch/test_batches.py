import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from seqbatch import check_finite, check_lengths, frame_mask, length_buckets, pad

LENGTHS = st.lists(st.integers(0, 40), min_size=1, max_size=30)


@given(LENGTHS)
def test_the_mask_recovers_what_was_padded(lengths):
    sequences = [torch.randn(length, 2) for length in lengths]
    padded, found = pad(sequences)
    assert torch.equal(padded[frame_mask(found, padded.shape[1])], torch.cat(sequences))


@given(LENGTHS, st.integers(1, 200))
def test_buckets_hold_each_sequence_once_and_keep_their_size(lengths, limit):
    lengths = torch.tensor(lengths)
    buckets = length_buckets(lengths, limit)
    assert sorted(torch.cat(buckets).tolist()) == list(range(len(lengths)))
    assert all(len(b) == 1 or len(b) * lengths[b].max() <= limit for b in buckets)


@pytest.mark.parametrize("value", [float("nan"), float("inf"), -float("inf")])
def test_a_bad_value_is_named_by_sequence_and_frame(value):
    x = torch.zeros(2, 3, 5, 4)
    x[1, 2, 4, 0] = value
    with pytest.raises(ValueError, match="sequence 2, at frame 4"):
        check_finite(x)


@pytest.mark.parametrize(
    ("lengths", "message"),
    [
        ([3, 6], "sequence 1 has length 6"),
        ([-1, 2], "length -1"),
        ([3], "each"),
        ([1.0, 2], "whole"),
    ],
)
def test_bad_lengths_are_refused(lengths, message):
    with pytest.raises(ValueError, match=message):
        check_lengths(torch.tensor(lengths), batch=2, frames=5)
