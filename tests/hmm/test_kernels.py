"""The fused kernels against the plain loop, and the settings that they must work in."""

import math
import tracemalloc

import pytest
import torch
from support import kernels
from support.chains import TOPOLOGIES, arguments, random_chains
from torch.testing import assert_close

import hmm.kernels
from hmm import forward_backward, viterbi
from hmm.kernels import plain


def assert_is_the_plain_loop(backend, c):
    weights = torch.randn(c.lengths.shape).to(c.emission)
    uniform = torch.rand(c.emission.shape[:3]).to(c.emission)
    tolerance = 1e-9 if c.emission.dtype == torch.float64 else 3e-4
    for name, more in [
        ("score", ()),
        ("forward", ()),
        ("smooth", (weights,)),
        ("best_path", ()),
        ("draw_path", (uniform,)),
    ]:
        flat = (c,) if backend is not hmm.kernels else c
        found, expected = getattr(backend, name)(*flat, *more), getattr(plain, name)(c, *more)
        assert_close(found, expected, rtol=tolerance, atol=tolerance, msg=f"{name}: {{}}".format)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize("states", [1, 2, 15, 16, 17, 50])
def test_the_kernels_are_the_plain_loop(states, topology, dtype, device):
    c = random_chains(states, topology, [70, 0, 1, 2, 64, 65], dtype, device=device)
    assert_is_the_plain_loop(hmm.kernels, c)


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize(
    ("states", "dtype"),
    [(1, torch.float32), (7, torch.float32), (4, torch.float32), (12, torch.float64)],
)
def test_kernels_for_many_short_sequences_are_the_plain_loop(states, dtype, topology, device):
    c = random_chains(states, topology, [*range(21), *range(16, 0, -1)], dtype, device=device)
    assert_is_the_plain_loop(hmm.kernels, c)
    c.emission[1, 19, 2, 0] = math.nan
    for function in (viterbi, forward_backward):
        with pytest.raises(ValueError, match="nan in sequence 19, at frame 2"):
            function(*arguments(c))


def test_sequences_that_scaling_cannot_hold_share_a_batch_with_those_it_can():
    c = random_chains(6, "dense", [20] * 6, torch.float32)
    c.transition[:, 0, 1] = -math.inf
    c.emission[:, ::2, 7, 0] += 400  # state 1 cannot follow the state that now holds all the mass
    c.emission[:, ::2, 8, 1] += 800
    assert_is_the_plain_loop(hmm.kernels, c)


@kernels.interpreted
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("states", "topology", "dtype", "frames"),
    [
        (1, "dense", torch.float32, 4),
        (5, "dense", torch.float64, 23),
        (5, "left_right", torch.float32, 6),
        (17, "scattered", torch.float32, 5),
        (7, "extreme", torch.float64, 5),
        (130, "dense", torch.float32, 2),
    ],
)
def test_interpreted_triton_is_the_plain_loop(states, topology, dtype, frames):
    from hmm.kernels import cuda

    lengths, models = ([frames, 0, 1], 2) if states < 100 else ([frames], 1)
    assert_is_the_plain_loop(cuda, random_chains(states, topology, lengths, dtype, models))


def test_triton_passes_in_its_interpreter():
    kernels.pass_in_interpreter(__file__)


@pytest.mark.parametrize(
    ("capability", "dtype", "states", "degree"),
    [(80, "fp32", 8, 2), (90, "fp32", 128, 128), (80, "fp64", 16, 16), (90, "fp64", 1, 1)],
)
def test_triton_compiles_for_gpus(capability, dtype, states, degree):
    cuda = pytest.importorskip("hmm.kernels.cuda")
    types = dict.fromkeys(["evidence", "alphas", "alpha", "beta", "counts"], "*fp64")
    types |= dict.fromkeys(["weights", "sequence_weights", "uniform"], f"*{dtype}")
    types |= {"lengths": "*i64", "paths": "*i64", "neighbours": "*i32"}
    tile, whole = cuda._tile(states, degree), {"ALL_S": states, "ALL_K": degree}
    ones = {"S": 1, "K": 1} if states == 1 else {}  # Triton makes constants of these
    for kernel, constants in [
        (cuda.cuda_kernels.count_arcs, tile),
        *((cuda.cuda_kernels.sweep, tile | {"BEST": best}) for best in (False, True)),
        *((cuda.cuda_kernels.trace_back, whole | {"BEST": best}) for best in (False, True)),
    ]:
        constants = {name: value for name, value in constants.items() if name != "num_warps"}
        assert kernels.compile_for_gpu(kernel, capability, types, constants | ones).asm["cubin"]


@pytest.mark.parametrize("name", ["score", "forward", "smooth", "best_path", "draw_path"])
def test_the_operators_keep_torchs_rules(name, device):
    c = random_chains(3, "dense", [4, 4], device=device)
    more = {"smooth": [c.lengths.double()], "draw_path": [c.emission[..., 0].sigmoid()]}.get(
        name, []
    )
    c.emission.requires_grad_("path" not in name)
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    torch.library.opcheck(getattr(hmm.kernels, name), (*c, *more), test_utils=checks)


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

results = [job(*given) for job in (work, torch.compile(work, fullgraph=True, backend="aot_eager"))]
slopes = [torch.autograd.grad(result[0].sum(), list(model.parameters())) for result in results]
torch.testing.assert_close(*zip(results, slopes))
"""
    kernels.run_python("-c", code)


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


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
