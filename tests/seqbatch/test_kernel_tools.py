import re
import sys
from importlib import import_module

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from support.kernels import PACKAGES, ROOT

from seqbatch.kernels import sources
from seqbatch.kernels.elementary import exp, log, sigmoid
from seqbatch.kernels.matrices import add_dots, multiply, scratch
from seqbatch.kernels.simd import LANES, ROWS, load, product, store
from seqbatch.kernels.threads import run_in_chunks


@numba.njit
def exp_and_log(x, y):
    return np.array([exp(v) for v in x]), np.array([log(v) for v in y])


@pytest.mark.parametrize(("dtype", "limit"), [(np.float32, 87), (np.float64, 708)])
def test_exp_and_log_are_within_a_few_roundings(dtype, limit):
    x = np.linspace(-limit, limit, 100_001, dtype=dtype)
    y = np.concatenate([np.exp(x), np.linspace(0.5, 2, 10_001, dtype=dtype)])
    exps, logs = exp_and_log(x, y)
    assert exps.dtype == logs.dtype == dtype
    np.testing.assert_allclose(exps, np.exp(x.astype(float)), rtol=2.5 * np.finfo(dtype).eps)
    np.testing.assert_allclose(logs, np.log(y.astype(float)), rtol=3.4 * np.finfo(dtype).eps)


def test_an_edit_to_an_inlined_helper_leaves_no_stale_machine_code(tmp_path):
    (package := tmp_path / "edited").mkdir()
    (package / "helper.py").write_text(
        "import edited.constants as constants\nfrom seqbatch.kernels.threads import inline\n"
        "@inline\ndef step(x): return x + constants.STEP"
    )
    (package / "main.py").write_text(
        "from .helper import step\nfrom seqbatch.kernels.threads import kernel\n"
        "@kernel\ndef run(x): return step(x)"
    )

    def answer_and_cache_hits(step):
        (package / "constants.py").write_text(f"STEP = {step}")
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(tmp_path)
            patch.setattr(sys, "dont_write_bytecode", True)
            run = import_module("edited.main").run
            found = run(0), run.stats.cache_hits.total()
        for name in [name for name in sys.modules if name.startswith("edited")]:
            del sys.modules[name]
        sources.source_digest.cache_clear()
        sources._read.cache_clear()
        return found

    assert [answer_and_cache_hits(step) for step in (1, 1, 2)] == [(1, 0), (1, 1), (2, 0)]


def test_every_numba_kernel_is_cached_in_that_way():
    files = [file for package in PACKAGES for file in (ROOT / package).rglob("*.py")]
    compiling = re.compile(rb"\b(njit|numba\.jit|vectorize|cfunc)\(|@njit|numba import .*jit")
    assert [file.name for file in files if compiling.search(file.read_bytes())] == ["threads.py"]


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


@numba.njit
def sigmoids(x):
    return np.array([sigmoid(v) for v in x])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_sigmoid_is_within_a_few_roundings_and_keeps_nan(dtype):
    x, eps = np.linspace(-40, 40, 100_001, dtype=dtype), np.finfo(dtype).eps
    np.testing.assert_allclose(sigmoids(x), expit(x.astype(float)), rtol=0, atol=4 * eps)
    np.testing.assert_allclose(sigmoids(x), expit(x.astype(float)), rtol=40 * eps)
    extremes = sigmoids(np.array([-np.inf, np.inf, np.nan], dtype))
    np.testing.assert_allclose(extremes, [0, 1, np.nan], atol=1e-17)


@numba.njit
def product_both_ways(a, b):
    (rows, depth), columns = a.shape, b.shape[1]
    left, right, transposed = (
        scratch(rows, depth, a),
        scratch(depth, columns, a),
        scratch(columns, depth, a),
    )
    for k in range(depth):
        for i in range(rows):
            left[i, k] = a[i, k]
        for j in range(columns):
            right[k, j] = transposed[j, k] = b[k, j]
    twice, dots = scratch(rows, columns, a), scratch(rows, columns, a)
    for add in False, False, True:
        multiply(twice, left, right, rows, depth, columns, 0, add)
    add_dots(dots, left, transposed, rows, depth, columns, 0, 0)
    return twice[:rows, :columns], dots[:rows, :columns]


@given(st.integers(0, 20), st.integers(0, 40), st.integers(0, 100))
def test_products_of_any_size_are_numpys(rows, depth, columns):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(rows, depth)), random.normal(size=(depth, columns))
    twice, dots = product_both_ways(a, b)
    np.testing.assert_allclose(twice, 2 * a @ b, atol=1e-12)
    np.testing.assert_allclose(dots, a @ b, atol=1e-12)
