import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from seqbatch import frame_mask, interpolate


@given(st.lists(st.integers(1, 6), min_size=1, max_size=4))
def test_each_sequence_is_interpolated_as_numpy_does(lengths):
    lengths = torch.tensor(lengths)
    inside = frame_mask(lengths, 6)
    times = torch.rand(inside.shape).add(0.1).cumsum(1).where(inside, torch.nan)
    x = torch.randn(*inside.shape, 2, 3).where(inside[..., None, None], torch.nan)
    wanted = torch.cat([torch.rand(len(x), 9) * 6 - 1, times[:, :1]], 1)
    found = interpolate(x, times, wanted, lengths)
    for row, n in enumerate(lengths):
        expected = np.interp(wanted[row], times[row, :n], x[row, :n, 1, 2])
        np.testing.assert_allclose(found[row, :, 1, 2], expected, atol=1e-5)


def test_repeated_times_give_finite_gradients():
    times = torch.tensor([0.0, 0, 1, 1], requires_grad=True)
    found = interpolate(torch.tensor([2.0, 2, 4, 4]), times, torch.tensor([0, 0.5, 1, 2]))
    assert found.tolist() == [2, 3, 4, 4]
    assert torch.autograd.grad(found.sum(), times)[0].isfinite().all()
