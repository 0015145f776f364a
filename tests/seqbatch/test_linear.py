import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from seqbatch.linear import gram, project

SIZES = st.integers(0, 130)


@given(SIZES, SIZES, SIZES, st.booleans())
def test_a_projection_of_any_size_is_torchs(rows, depth, columns, centred):
    x, matrix = 1000 * centred + torch.randn(2, rows, depth), torch.randn(columns, depth).T
    mean = torch.full((depth,), 1000.0) if centred else None
    expected = (x.double() - 1000 * centred) @ matrix.double()
    assert_close(project(x, matrix, mean), expected.float(), rtol=0, atol=1e-4)


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (129, 49), (9000, 101)])
def test_a_gram_matrix_is_torchs_on_any_number_of_threads(shape, threads):
    rows = torch.randn(shape)
    found = gram(rows)
    assert_close(found, (rows.double().T @ rows.double()).float(), rtol=1e-5, atol=1e-3)
    threads(3)
    assert torch.equal(gram(rows), found)


def test_derivatives_pass_through_a_projection():
    x, matrix = torch.randn(5, 3), torch.randn(3, 2)
    assert_close(torch.func.jvp(lambda x: project(x, matrix), (x,), (x,))[1], x @ matrix)
    project(x, matrix.requires_grad_()).sum().backward()
    assert_close(matrix.grad, x.sum(0)[:, None].expand(3, 2))


def test_sizes_that_do_not_fit_are_refused():
    with pytest.raises(RuntimeError):
        project(torch.randn(4, 3), torch.randn(5, 2))
    with pytest.raises(RuntimeError):
        project(torch.randn(4, 5), torch.randn(5, 2), torch.randn(3))
