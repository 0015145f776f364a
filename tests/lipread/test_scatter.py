"""Covariances summed in parts."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from lipread.features.scatter import Scatter


@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.sampled_from([2, 130]))
def test_parts_about_their_own_origins_give_the_covariance_of_the_whole(sizes, width):
    rows = torch.randn(sum(sizes), width, generator=torch.Generator().manual_seed(0)) + 1e4
    rows[:, 0] = 0.3
    whole = Scatter(rows[-1:])
    for part in rows.split(sizes):
        whole.merge(Scatter.of(part))
    exact = rows.double()
    torch.testing.assert_close(whole.mean(), exact.mean(0), rtol=0, atol=1e-5)
    torch.testing.assert_close(whole.covariance(), exact.T.cov(correction=0), rtol=0, atol=1e-4)
    assert not whole.covariance()[0].any()
