import numba
import numpy as np
import pytest

from seqbatch.kernels.elementary import exp, log
from seqbatch.kernels.simd import LANES, ROWS, load, product, store
from seqbatch.kernels.threads import run_in_chunks


@numba.njit
def exp_and_log(x, y):
    return np.array([exp(v) for v in x]), np.array([log(v) for v in y])


def test_float32_exp_and_log_are_within_a_few_roundings():
    x = np.linspace(-87, 87, 100_001, dtype=np.float32)
    y = np.concatenate([np.exp(x), np.linspace(0.5, 2, 10_001, dtype=np.float32)])
    exps, logs = exp_and_log(x, y)
    assert exps.dtype == logs.dtype == np.float32
    np.testing.assert_allclose(exps, np.exp(x.astype(float)), rtol=3e-7)
    np.testing.assert_allclose(logs, np.log(y.astype(float)), rtol=4e-7)


@numba.njit
def halved_product_less_b(a, b, out):
    rows = product(a, b, 1, 2, len(b))
    for row in range(ROWS):
        store(out, (row, 0), rows[row] / 2 - load(b, (0, 2)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_lanes_compute_what_numpy_does(dtype):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(7, 5)).astype(dtype), random.normal(size=(5, 20)).astype(dtype)
    out = np.empty((ROWS, LANES), dtype)
    halved_product_less_b(a, b, out)
    np.testing.assert_allclose(out, (a @ b / 2 - b[0])[1:5, 2:18], atol=1e-5)


@pytest.mark.parametrize("count", [0, 1, 7, 1001])
def test_chunks_cover_each_item_once(count):
    def visit(start, stop, visits):
        visits[start:stop] += 1

    visits = np.zeros(count)
    run_in_chunks(visit, count, 10**9, visits)
    assert (visits == 1).all()
