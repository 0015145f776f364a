import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tracking.smoothing import bridge, smooth


@given(st.integers(1, 30), st.integers(0, 99))
def test_smoothing_agrees_with_dense_least_squares(frames, seed):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.uniform(0.01, 0.1, frames))
    values, weights = rng.normal(size=(frames, 3)), rng.uniform(0.1, 1, frames)
    second = np.zeros((max(frames - 2, 0), frames))
    for row in range(frames - 2):  # from the parabola through each three frames
        near = slice(row, row + 3)
        second[row, near] = 2 * np.polyfit(times[near] - times[row], np.eye(3), 2)[0]
    system = np.diag(weights) + 0.05**4 * second.T @ second
    expected = np.linalg.solve(system, weights[:, None] * values)
    np.testing.assert_allclose(smooth(values, 1e3 + times, weights, 0.05), expected, atol=1e-6)


def test_gaps_are_bridged_in_true_time_and_ends_are_held():
    values, times = np.array([[9.0], [1], [9], [5], [9]]), np.array([0, 1, 2, 5, 6.0])
    assert bridge(values, times, values[:, 0] < 9)[:, 0].tolist() == [1, 1, 2, 5, 5]
