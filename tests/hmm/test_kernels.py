"""The fused kernels against the plain loop, and the settings that they must work in."""

import math
import tracemalloc

import pytest
import torch
from support import kernels
from support.chains import (
    OPERATORS,
    TOPOLOGIES,
    arguments,
    assert_is_the_plain_loop,
    assert_spoils_one,
    extras,
    random_chains,
)
from torch.testing import assert_close

from hmm import forward_backward, viterbi


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize("states", [1, 2, 15, 16, 17, 50])
def test_the_kernels_are_the_plain_loop(states, topology, dtype, device):
    c = random_chains(states, topology, [70, 0, 1, 2, 64, 65], dtype, device=device)
    assert_is_the_plain_loop(c)


@pytest.mark.cuda
@pytest.mark.parametrize("topology", TOPOLOGIES[:3])
@pytest.mark.parametrize(("states", "frames"), [(8, 1500), (32, 600), (128, 200), (300, 400)])
def test_long_sequences_and_large_models_are_the_plain_loop(states, frames, topology):
    lengths = [frames, 0, 1, frames - 37]
    assert_is_the_plain_loop(random_chains(states, topology, lengths, torch.float32, device="cuda"))


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize(
    ("states", "dtype"),
    [(1, torch.float32), (7, torch.float32), (4, torch.float32), (12, torch.float64)],
)
def test_kernels_for_many_short_sequences_are_the_plain_loop(states, dtype, topology, device):
    c = random_chains(states, topology, [*range(21), *range(16, 0, -1)], dtype, device=device)
    assert_is_the_plain_loop(c)
    c.emission[1, 19, 2, 0] = math.nan
    for function in (viterbi, forward_backward):
        with pytest.raises(ValueError, match="nan in sequence 19, at frame 2"):
            function(*arguments(c))


def test_sequences_that_scaling_cannot_hold_share_a_batch_with_those_it_can():
    c = random_chains(6, "dense", [20] * 6, torch.float32)
    c.transition[:, 0, 1] = -math.inf
    c.emission[:, ::2, 7, 0] += 400  # state 1 cannot follow the state that now holds all the mass
    c.emission[:, ::2, 8, 1] += 800
    assert_is_the_plain_loop(c)


@pytest.mark.parametrize("name", OPERATORS)
def test_the_operators_keep_torchs_rules(name, device):
    c = random_chains(3, "dense", [4, 4], device=device)
    more = extras(name, c)
    c.emission.requires_grad_(name in OPERATORS[:3])
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    torch.library.opcheck(getattr(torch.ops.hmm, name), (*c, *more), test_utils=checks)


@pytest.mark.parametrize("topology", ["dense", "left_right"])
@pytest.mark.parametrize("states", [3, 20, 130])
def test_a_bad_value_spoils_only_its_own_score(states, topology, device):
    assert_spoils_one(states, topology, device=device)


@pytest.mark.parametrize("place", range(6))
@pytest.mark.parametrize("change", [lambda t: t[:1], lambda t: t[..., 1:], torch.Tensor.half])
def test_an_operator_refuses_tensors_that_do_not_go_together(place, change, device):
    c = random_chains(3, "dense", [4, 4], device=device)
    for name in ("gradient", "draw_path"):
        given = [*c, *extras(name, c)]
        given[place] = change(given[place])
        with pytest.raises(ValueError, match="must be"):
            getattr(torch.ops.hmm, name)(*given)


def test_a_model_compiles_into_one_graph_with_its_gradient(device):
    """In a process of its own, because the shape checks of these tests cannot be traced."""
    code = f"""
import torch
from hmm import HMM, GaussianMixture, left_right
torch.set_default_device("{device}")
model = HMM(GaussianMixture(4, 3, components=2), left_right(4))
given = torch.randn(2, 9, 3), torch.tensor([9, 5])

def work(x, lengths):
    return model(x, lengths), model.forward_backward(x, lengths)[1], model.viterbi(x, lengths)[1]

compiled = torch.compile(work, fullgraph=True, backend="aot_eager")
results = [job(*given) for job in (work, compiled)]
slopes = [torch.autograd.grad(result[0].sum(), list(model.parameters())) for result in results]
torch.testing.assert_close(*zip(results, slopes))
assert compiled(given[0], torch.tensor([9, 10**6]))[0].isnan().tolist() == [False, True]
given[0][0, 3, 1] = torch.nan
assert compiled(*given)[0].isnan().tolist() == [True, False]
"""
    kernels.run_python("-c", code)


@pytest.mark.parametrize("topology", ["dense", "left_right"])
def test_threads_and_forked_workers_change_only_the_rounding(topology, threads):
    given = arguments(random_chains(9, topology, [60, 50] * 50, torch.float32, models=3))

    def job():
        return [*forward_backward(*given), *viterbi(*given)]

    threads(1)
    alone = job()
    threads(3)
    assert_close(job(), alone)
    assert_close(job(), job(), rtol=0, atol=0)
    assert torch.get_num_threads() == 3
    assert_close(kernels.in_forked_workers(job), [alone, alone])


def test_a_read_only_install_works_and_loads_compilers_only_when_needed(tmp_path):
    code = """
import sys, torch
assert not {"numba", "triton", "torch._dynamo", "sympy"} & set(sys.modules)
print(hmm.viterbi(torch.zeros(2), torch.zeros(2, 2), torch.eye(2)[None]).states.tolist())
assert not {"triton", "torch._dynamo", "sympy"} & set(sys.modules)
"""
    assert "[[0, 1]]" in kernels.run_from_read_only_install(tmp_path, ["hmm", "seqbatch"], code)


@pytest.mark.parametrize("topology", ["dense", "left_right"])
def test_memory_grows_with_frames_times_states(topology):
    c = random_chains(128, topology, [2000], torch.float32, models=1)
    forward_backward(*arguments(c))  # compiles
    tracemalloc.start()  # the CPU kernels' arrays are NumPy's, which it sees
    forward_backward(*arguments(c))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert c.emission.nbytes < peak < 7 * c.emission.nbytes
