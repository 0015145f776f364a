"""The CUDA path with no GPU: in Triton's interpreter, with its launches counted, and compiled."""

import copy
import itertools

import pytest
import torch
from support import kernels
from support.chains import (
    OPERATORS,
    assert_is_the_plain_loop,
    assert_spoils_one,
    extras,
    random_chains,
)
from torch.testing import assert_close

import hmm.kernels
from benchmarks.launches import record, resources, unchecked
from benchmarks.measure import peak_tensor_bytes
from hmm import (
    HMM,
    GaussianMixture,
    forward_backward,
    fully_connected,
    left_right,
    sample_paths,
    viterbi,
)
from hmm.observations import as_observations
from hmm.training.baum_welch import BaumWelch
from seqbatch.kernels import KernelWarning, recording_kernels

small = pytest.importorskip("hmm.kernels.cuda.small")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SINGLE, DOUBLE = torch.float32, torch.float64
MAIN = ["smooth", "gradient", "best_path"]


def use_triton(patch):
    for module in ("hmm.kernels", "hmm.training.maximisation"):
        patch.setattr(f"{module}.kernel_name", lambda _: "triton")


@pytest.fixture
def triton(monkeypatch):
    """The kernels themselves, which a failed check would hide behind the plain loop."""
    use_triton(monkeypatch)
    with unchecked():
        yield


@pytest.fixture
def first_use(monkeypatch):
    use_triton(monkeypatch)
    with kernels.no_verdicts():
        yield


def test_triton_passes_in_its_interpreter():
    kernels.pass_in_interpreter(__file__)


@kernels.interpreted
@pytest.mark.parametrize(
    ("states", "topology", "dtype", "lengths", "operators"),
    [
        (1, "dense", SINGLE, [2, 0], MAIN),
        (5, "dense", DOUBLE, [5, 0, 1], OPERATORS),
        (4, "left_right", SINGLE, [5, 2, 4], MAIN),
        (17, "scattered", SINGLE, [3, 1], MAIN),  # one program for both, to save memory
        (7, "extreme", DOUBLE, [4, 3], MAIN),
        (130, "dense", SINGLE, [3, 2], ["forward", *MAIN[1:]]),
        (130, "extreme", SINGLE, [2], ["smooth"]),
        (70, "left_right", DOUBLE, [7, 4, 2], MAIN[1:]),
    ],
)
def test_interpreted_triton_is_the_plain_loop(
    states, topology, dtype, lengths, operators, triton, monkeypatch
):
    monkeypatch.setattr("hmm.kernels.cuda.large._WINDOWS", 3)
    c = random_chains(states, topology, lengths, dtype, models=2 if states < 64 else 1)
    assert_is_the_plain_loop(c._replace(final=None) if states == 70 else c, operators)


@kernels.interpreted
@pytest.mark.parametrize(("topology", "dtype"), [("dense", DOUBLE), ("left_right", SINGLE)])
def test_interpreted_scan_in_time_is_the_plain_loop(topology, dtype, triton, monkeypatch):
    monkeypatch.setattr(small, "LONG", 4)
    c = random_chains(3, topology, [18, 8, 2, 0], dtype, models=1)
    assert_is_the_plain_loop(c, OPERATORS[1:5] if topology == "dense" else MAIN[1:])


@kernels.interpreted
def test_interpreted_models_share_what_is_broadcast(triton):
    c = random_chains(3, "dense", [3, 3])
    emission, transition = (tensor[:1].expand_as(tensor) for tensor in (c.emission, c.transition))
    assert_is_the_plain_loop(
        c._replace(emission=emission, transition=transition.mT, final=None, lengths=None), MAIN[1:]
    )


@kernels.interpreted
@pytest.mark.parametrize(
    ("states", "long", "operator"), [(3, 99, "smooth"), (2, 2, "best_path"), (65, 99, "best_path")]
)
def test_interpreted_bad_values_spoil_only_their_own_score(
    states, long, operator, triton, monkeypatch
):
    monkeypatch.setattr(small, "LONG", long)
    assert_spoils_one(states, "left_right", [operator])


@kernels.interpreted
@pytest.mark.parametrize(
    ("components", "topology", "prior", "holes"),
    [(1, left_right, 0.0, 0), (2, fully_connected, 0.3, 0.3)],
)
def test_interpreted_baum_welch_is_the_plain_one(components, topology, prior, holes, monkeypatch):
    x = torch.randn(2, 3, 4, 3).double()
    missing = torch.rand(x.shape) < holes if holes else None
    mixture = GaussianMixture(5, 3, components, batch_shape=(2,), prior=prior, variance_floor=0.3)
    plain = HMM(mixture, topology(5), prior=prior)
    fused = copy.deepcopy(plain)
    options = {"iterations": 3, "warm_start": True}
    gains = copy.deepcopy(plain).fit(x, None, missing, **options).history.diff(dim=0)
    options["tolerance"] = gains[0].mean().item()  # one model stops first
    plain.fit(x, None, missing, **options)
    use_triton(monkeypatch)
    fused.fit(x, None, missing, **options)
    assert_close(fused.history, plain.history)
    assert_close(fused.emission.means, plain.emission.means)
    assert_close(fused.emission.scales, plain.emission.scales)
    assert_close(fused.transition().exp(), plain.transition().exp())
    assert_close(fused(x), plain(x))


@kernels.interpreted
def test_interpreted_baum_welch_starts_a_mixture_in_float32(monkeypatch):
    monkeypatch.setattr("hmm.training.baum_welch._WARM_UP", 1)
    x, model = torch.randn(3, 4, 2) + 100, HMM(GaussianMixture(2, 2, 2), left_right(2, 1, True))
    expected = copy.deepcopy(model).fit(x, iterations=1)
    use_triton(monkeypatch)
    assert_close(model.fit(x, iterations=1).state_dict(), expected.state_dict(), rtol=0, atol=1e-3)


@kernels.interpreted
@pytest.mark.parametrize(
    ("states", "frames", "operators"),
    [(3, 3, OPERATORS), (2, 5, ["best_path"]), (130, 2, ["best_path"])],
)
def test_interpreted_right_kernels_pass_their_check(
    states, frames, operators, first_use, monkeypatch
):
    monkeypatch.setattr(small, "LONG", 4)
    c = random_chains(states, "dense", [frames], SINGLE, models=1)
    with recording_kernels() as ran:
        for name in operators:
            getattr(hmm.kernels, name)(*c, *extras(name, c))
    assert ran == {"triton"}


@kernels.interpreted
@pytest.mark.parametrize(
    ("states", "kernel", "result", "operator"),
    [
        (3, "small.sweep", "scores", "score"),
        (3, "small.sweep", "counts", "smooth"),
        (3, "small.sweep", "paths", "best_path"),
        (3, "small.sweep", "paths", "draw_path"),
        (130, "large_kernels.sweep_sparse", "values", "score"),
    ],
)
def test_interpreted_wrong_kernels_give_way(
    states, kernel, result, operator, first_use, monkeypatch
):
    change = {"change": lambda paths: paths.clamp_(max=1)} if result == "paths" else {}
    kernels.spoil(monkeypatch, f"hmm.kernels.cuda.{kernel}", result, **change)
    c = random_chains(states, "left_right", [4, 3], SINGLE)
    with pytest.warns(KernelWarning, match="HMM recursions"), recording_kernels() as ran:
        assert_is_the_plain_loop(c, [operator])
    assert ran == {"torch"}


@kernels.interpreted
def test_interpreted_a_kernel_that_is_wrong_only_in_gradient_gives_way_there(
    first_use, monkeypatch
):
    given = zeros(2, 3, 4)
    kernels.spoil(monkeypatch, "hmm.kernels.cuda.small.sweep", "posteriors")
    with pytest.warns(KernelWarning, match="its gradient"), recording_kernels() as ran:
        hmm.log_likelihood(*given).sum().backward()
    assert_close(given[2].grad, torch.full((2, 3, 4), 0.25))
    assert str(ran) == "torch+triton"


@kernels.interpreted
def test_interpreted_a_wrong_m_step_gives_way(monkeypatch):
    x, model = torch.randn(3, 4, 2), HMM(GaussianMixture(2, 2, 2), left_right(2))
    expected = copy.deepcopy(model).fit(x, iterations=3, warm_start=True)
    monkeypatch.setattr("hmm.training.maximisation.kernel_name", lambda _: "triton")
    kernels.spoil(monkeypatch, "hmm.training.fused_maximisation.m_step", "coefficients")
    state = torch.get_rng_state()
    with kernels.no_verdicts(), pytest.warns(KernelWarning, match="M step.*its density"):
        model.fit(x, iterations=3, warm_start=True)
    assert_close(model.state_dict(), expected.state_dict())
    assert_close(model.history, expected.history)
    assert torch.get_rng_state().equal(state)


def test_kernels_that_do_not_compile_give_way_with_one_warning(monkeypatch):
    x, model = torch.randn(3, 4, 2), HMM(GaussianMixture(2, 2), left_right(2))
    expected = copy.deepcopy(model).fit(x, iterations=2)
    use_triton(monkeypatch)
    with (
        kernels.no_verdicts(),
        kernels.nothing_compiles(),
        recording_kernels() as ran,
        pytest.warns(KernelWarning, match="did not compile") as said,
    ):
        model.fit(x, iterations=2)
    assert_close(model.state_dict(), expected.state_dict())
    assert (len(said), ran) == (1, {"torch"})


def test_sizes_share_a_few_variants_and_each_is_checked(first_use):
    sizes = itertools.product([5, 7, 8, 17, 31, 129, 144, 200], [1, 2, 16], ["dense", "left_right"])
    with kernels.watching_launches() as launches:
        for states, batch, topology in [*sizes, (7, 600, "dense"), (8, 600, "dense")]:
            c = random_chains(states, topology, [600] if batch == 600 else [3] * batch, SINGLE)
            if batch == 2:
                emission = torch.zeros(c.emission.numel() + 1)[1:].view_as(c.emission)
                c = c._replace(emission=emission)  # not aligned
            for name in "gradient", "best_path":
                getattr(hmm.kernels, name)(*c, *extras(name, c))
    assert launches.used <= launches.checked
    assert launches.counts() == {
        "sweep": 14, "scan": 4, "sweep_sparse": 3, "step_dense": 5, "count_transitions": 1,
        "trace_paths": 1,
    }  # fmt: skip


def test_small_models_share_one_variant_of_the_m_step(monkeypatch):
    monkeypatch.setattr("hmm.training.maximisation.kernel_name", lambda _: "triton")
    with kernels.watching_launches() as launches:
        for states, features, components in (1, 1, 1), (3, 16, 2), (16, 13, 1), (9, 32, 4):
            model = HMM(GaussianMixture(states, features, components))
            model.fit(torch.randn(2, 5, features), iterations=1, warm_start=True)
    assert launches.used <= launches.checked
    assert launches.counts() == {"m_step": 1}


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", [SINGLE, DOUBLE])
@pytest.mark.parametrize(("states", "frames"), [(5, 9), (8, 600), (128, 9), (200, 9)])
def test_on_a_card_the_kernels_pass_their_check_and_are_recorded(states, frames, dtype):
    c = random_chains(states, "dense", [frames], dtype, device="cuda")
    with kernels.no_verdicts(), recording_kernels() as ran:
        for name in OPERATORS:
            getattr(hmm.kernels, name)(*c, *extras(name, c))
    assert ran == {"triton"}


@pytest.mark.cuda
def test_a_backward_pass_on_a_card_is_in_its_callers_record(monkeypatch):
    scores = hmm.log_likelihood(*(tensor.cuda() for tensor in zeros(2, 3, 4)))
    monkeypatch.setenv("DIFFNET_KERNELS", "torch")
    with recording_kernels() as ran:
        scores.sum().backward()
    assert ran == {"torch"}


def zeros(batch, frames, states, dtype=SINGLE):
    """Arguments with lengths and final states, which all need gradients."""
    shapes = (states,), (states, states), (batch, frames, states), (states,)
    *chain, final = (torch.zeros(shape, dtype=dtype, requires_grad=True) for shape in shapes)
    return *chain, torch.full((batch,), frames), final


def gradient_of(given):
    scores, ones = forward_backward(*given).log_likelihood, given[2].new_ones(len(given[3]))
    return torch.autograd.grad(scores, [*given[:3], given[4]], ones)


def rounds(count, components=1, missing=None):
    model = HMM(GaussianMixture(4, 3, components, batch_shape=(2,)), left_right(4, 1, True))
    batch = as_observations(torch.randn(2, 50, 9, 3), torch.randint(5, 10, (50,)), missing)
    with torch.no_grad():  # in inference mode, casts and copies would not be counted
        return record(lambda: BaumWelch(model, model.emission, [batch]).run(count, 0))


@pytest.mark.parametrize("sizes", [(99, 24, 8), (9, 70, 30), (9, 300, 128), (1, 5000, 8)])
def test_inference_takes_at_most_four_launches_and_one_wait(sizes, triton):
    given = zeros(*sizes)
    for function in (forward_backward, viterbi):
        found = record(lambda function=function: function(*given))
        assert len(found.launches) <= (2 if sizes[0] > 1 else 4), found.launches
        assert found.waits == ["cpu", "equal"]  # the second looks at the host's copy
    both = [name for name in record(lambda: gradient_of(given)).launches if name != "new_ones"]
    assert len(both) <= (4 if sizes[0] > 1 else 8), both


@pytest.mark.parametrize("components", [1, 3])
@pytest.mark.parametrize("missing", [None, torch.rand(2, 50, 9, 3) < 0.2])
def test_a_round_of_baum_welch_takes_at_most_25_launches_and_no_wait(components, missing, triton):
    few, more = (rounds(count, components, missing) for count in (2, 3))
    assert 0 < len(more.launches) - len(few.launches) <= 25
    assert more.waits == few.waits


@pytest.mark.parametrize("sizes", [(16, 24, 8), (4, 300, 128), (2, 3000, 8), (4, 600, 256)])
def test_peak_memory_is_at_most_four_times_the_emissions(sizes, triton, monkeypatch):
    monkeypatch.setattr("triton.JITFunction.run", lambda *_, **__: None)
    given = zeros(*sizes)
    for function in (forward_backward, viterbi):
        peak = peak_tensor_bytes(lambda f=function: f(*given))
        assert given[2].nbytes <= peak <= 4 * given[2].nbytes


@pytest.mark.parametrize("capability", kernels.SHARED_MEMORY)
def test_every_kernel_compiles_and_fits_in_shared_memory(capability, triton):
    """The last launch of each kernel. `benchmarks.hmm_kernels` compiles many more."""

    def job():
        initial, _, *rest = zeros(1, 2, 70, DOUBLE)
        sample_paths(initial, left_right(70).transition.log(), *rest)
        forward_backward(*zeros(1, 2, 130))
        viterbi(*zeros(1, 600, 3))
        gradient_of(zeros(1, 600, 128))  # the largest tile, in float64

    last = {launch.kernel: launch for launch in rounds(1).kernels + record(job).kernels}
    assert len(last) == 7
    for launch in last.values():
        assert resources(launch, capability).shared <= kernels.SHARED_MEMORY[capability]
