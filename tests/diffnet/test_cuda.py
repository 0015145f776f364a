"""The Triton kernels of eqs. 8 and 15: interpreted, compiled and counted, and on a GPU if any."""

import copy
import itertools
from contextlib import nullcontext

import pytest
import torch
from support import kernels
from support.networks import VARIANTS, random_network, seeded, uneven_times
from torch.testing import assert_close

from benchmarks.launches import record, resources, unchecked
from diffnet import Batch, DiffusionNetwork, FixedStart, em_round
from diffnet.likelihood import operands_of, plans
from diffnet.noise import Draw
from seqbatch.kernels import KernelWarning, recording_kernels

pytest.importorskip("triton")

EVERYTHING = {"leak": 2.0, "hidden_leak": 0.5, "couple_initial": True, "share_dispersion": True}
CLOCK = {
    "leak": 40.0, "hidden_leak": 0.0, "lateral": False, "learn_initial": True,
    "learn_dispersion": True, "hidden_dispersion": torch.ones(2, 1),
    "hidden_start": FixedStart(torch.zeros(2), torch.ones(2, 1)),
}  # fmt: skip


def case(observed=3, hidden=2, networks=(), x=(4, 6), lengths=None, times=None, keys=None, **more):
    """The shapes of a call's arguments. The rest are `paths`, `ratio` or the network's options."""
    paths, ratio = more.pop("paths", 20), more.pop("ratio", False)
    net = random_network(observed, hidden, networks, (observed + hidden) ** -0.5, **more)
    if not net.learns_hidden_drift:
        net.weight.data[..., :hidden, hidden:] = 0
    frames, x = x[-1], 0.3 * torch.randn(*x, observed).double()
    if lengths is not None:
        lengths = torch.randint(frames + 1, lengths)
        lengths.view(-1)[:3] = torch.tensor([frames, 0, 1])
    times = None if times is None else 1.7e9 + uneven_times(*times, frames)
    keys = None if keys is None else torch.randint(-(2**62), 2**62, keys)
    return net, x, {"lengths": lengths, "times": times, "keys": keys, "paths": paths}, ratio


CASES = {
    "paper": {"observed": 62, "hidden": 5, "networks": (2,), "x": (2, 2, 10), "ratio": True},
    "everything": {"networks": (2,), "lengths": (4,), "times": (4,), "keys": (4,), **EVERYTHING},
    "clock": {"networks": (2, 1), "x": (2, 3, 4), "lengths": (2, 1, 3), "keys": (1,), **CLOCK},
    "ratio with a leak": {"times": (), "ratio": True, "paths": 9, **VARIANTS["leak"]},
    "matrix": {"x": (2, 19, 3), "lengths": (19,), "paths": 1, **VARIANTS["matrix"]},
    "chunks of paths": {"x": (2, 4), "paths": 70, **VARIANTS["learned"]},
    "tiles of features": {"observed": 70, "hidden": 17, "x": (1, 3), **EVERYTHING},
    "parts of steps": {"hidden": 0, "x": (35, 3), "paths": 2, "learn_initial": True},
}
FULL_SIZE = {
    "corpus": {"observed": 20, "hidden": 14, "networks": (26,), "x": (189, 24), "ratio": True},
    "big": {"observed": 64, "hidden": 32, "x": (512, 200), "ratio": True},
    "long": {"observed": 32, "hidden": 16, "x": (256, 75), "ratio": True},
    "widest": {"observed": 130, "hidden": 64, "x": (600, 9), "lengths": (600,), **EVERYTHING},
}


def derivatives(net, x, arguments, ratio, upstream=None):
    method = net.log_likelihood if ratio else net.log_prob
    value = method(x := x.detach().requires_grad_(), **arguments, generator=seeded())
    if upstream is None:
        return torch.autograd.grad(value.sum(), [x, *net.parameters()])
    return value, *torch.autograd.grad(value, [x, *net.parameters()], upstream(value))


def mixed_signs(value):
    return 1e4 * torch.randn(value.shape, generator=seeded()).to(value)


def assert_near(found, expected, tolerance=1e-4):
    """Each tensor, as a share of its largest number."""
    for index, (one, other) in enumerate(zip(found, expected, strict=True)):
        largest = other.detach().abs().max().item() if other.numel() else 0
        message = f"tensor {index}: {{}}".format
        assert_close(one.cpu().double(), other, rtol=0, atol=tolerance * largest, msg=message)


@pytest.fixture
def on_triton(monkeypatch):
    """Call it to send CPU tensors down the CUDA path."""
    monkeypatch.setattr("diffnet.likelihood.plans._plans", {})
    return lambda: monkeypatch.setattr("diffnet.kernels.operators.kernel_name", lambda _: "triton")


@pytest.fixture(
    params=[
        pytest.param("interpreted", marks=kernels.interpreted),
        pytest.param("cuda", marks=pytest.mark.cuda),
    ]
)
def fused(request, on_triton, monkeypatch):
    """Call it for float32 copies on the CUDA path, which may then not fall back on the stages."""

    def convert(*values):
        on_triton()
        monkeypatch.delattr("diffnet.likelihood.plans.Stages")
        device = "cuda" if request.param == "cuda" else "cpu"
        return [copy.deepcopy(value).to(device, torch.float32) for value in values]

    with unchecked() if request.param == "interpreted" else nullcontext():
        yield convert


@pytest.mark.parametrize("name", CASES)
def test_the_kernels_are_the_stages(name, fused):
    net, x, arguments, ratio = case(**CASES[name])
    if name == "everything":
        x[1], x[2, 1:], arguments["times"][2, 1:] = torch.nan, torch.inf, torch.nan
    expected = derivatives(net, x, arguments, ratio, mixed_signs)
    assert_near(derivatives(*fused(net, x), arguments, ratio, mixed_signs), expected)


@pytest.mark.cuda
@pytest.mark.parametrize("name", FULL_SIZE)
def test_the_kernels_are_the_stages_at_full_size(name):
    net, x, arguments, ratio = case(**FULL_SIZE[name])
    expected = derivatives(net, x, arguments, ratio, mixed_signs)
    on_gpu = net.float().cuda(), x.float().cuda(), arguments, ratio, mixed_signs
    assert_near(found := derivatives(*on_gpu), expected, 5e-4)
    assert_close(derivatives(*on_gpu), found, rtol=0, atol=0)


def test_three_sequences_share_a_tile_and_only_the_malformed_give_nan(fused, monkeypatch):
    net, x, arguments, _ = case(x=(11, 3), lengths=(11,), times=(11,), **EVERYTHING)
    expected = net(x, **arguments, generator=seeded()).detach()
    arguments["lengths"][3:9] = torch.tensor([2**32 + 2, -1, 1, 3, 3, 3])
    x[5, 0, 0], x[6, 2, 1], arguments["times"][7, 2] = torch.nan, torch.inf, 0
    x[8, 1, 2], expected[3:9] = -torch.inf, torch.nan
    net, x = fused(net, x)
    monkeypatch.setattr("diffnet.likelihood.cuda.sizes._FEW_SEQUENCES", 0)
    with pytest.raises(ValueError, match="sequence 3 has length"):
        net(x, **arguments)
    monkeypatch.setattr("diffnet.likelihood.may_wait", lambda _: False)
    found = net(x, **arguments, generator=seeded())
    assert_close(found.cpu().double(), expected, rtol=1e-4, atol=1e-4, equal_nan=True)


def test_an_em_round_on_the_kernels_is_one_on_the_stages(fused):
    net, x, arguments, _ = case(networks=(2,), x=(2, 3, 5), lengths=(2, 3), **EVERYTHING)
    (other, same), before = (copy.deepcopy(net), x), copy.deepcopy(net)
    em_round(net, [Batch(x, arguments["lengths"])], paths=4, generator=seeded())
    other, same = fused(other, same)
    em_round(other, [Batch(same, arguments["lengths"])], paths=4, generator=seeded())
    assert_near(other.parameters(), net.parameters(), 1e-3)
    assert (net.weight - before.weight).abs().max() > 0.1


def test_observations_that_drive_a_dispersion_of_low_rank_are_refused(fused):
    net, x = fused(random_network(**CLOCK), torch.randn(1, 2, 3))
    with pytest.raises(ValueError, match="low rank"):
        net(x.requires_grad_())


@pytest.fixture
def first_use(on_triton):
    """A job's results by the definition, and the job on a CUDA path that nothing has checked."""
    net, x, arguments, ratio = case(**CASES["everything"])
    expected = derivatives(net, x, arguments, ratio, mixed_signs)
    net, x = net.float(), x.float()
    on_triton()
    with kernels.no_verdicts():
        yield expected, lambda: derivatives(net, x, arguments, ratio, mixed_signs)


@kernels.interpreted
def test_interpreted_right_kernels_pass_their_check_and_leave_no_trace(first_use):
    (expected, job), state = first_use, torch.get_rng_state()
    with torch.autocast("cpu"), recording_kernels() as ran:
        assert_near(job(), expected)
    assert ran == {"triton"}
    assert torch.get_rng_state().equal(state)


@kernels.interpreted
@pytest.mark.parametrize(
    ("kernel", "result", "complaint"),
    [("weights_kernel", "value", "its value"), ("moments_kernel", "shocks", "its gradient")],
)
def test_interpreted_wrong_kernels_give_way_even_if_the_first_input_hides_it(
    kernel, result, complaint, first_use, monkeypatch
):
    expected, job = first_use
    kernels.spoil(monkeypatch, f"diffnet.likelihood.cuda.launches.{kernel}", result)
    net, x, arguments, _ = case(**CASES["everything"])
    arguments["lengths"].zero_()  # so that the value and the gradient are zero, spoilt or not
    with pytest.warns(KernelWarning, match=complaint) as said:
        net.float()(x.float(), **arguments)
    assert len([each for each in said if each.category is KernelWarning]) == 1
    monkeypatch.setattr("diffnet.likelihood.cuda.probe.probe", None)  # the verdict is remembered
    monkeypatch.setattr("diffnet.likelihood.plans._plans", {})
    with recording_kernels() as ran:
        assert_near(job(), expected)
    assert str(ran) == "torch+triton"  # the noise is still Triton's


def test_kernels_that_do_not_compile_give_way_with_one_line(first_use):
    expected, job = first_use
    with (
        kernels.nothing_compiles(),
        recording_kernels() as ran,
        pytest.warns(KernelWarning, match="did not compile.*power of 2") as said,
    ):
        assert_near(job(), expected)
    assert [str(each.message).count("\n") for each in said] == [0]
    assert ran == {"torch"}


def test_a_variant_first_met_in_a_capture_waits_for_its_check(first_use, monkeypatch):
    expected, job = first_use
    with monkeypatch.context() as capture, kernels.watching_launches() as launches:
        for module in "seqbatch.kernels.verdicts", "diffnet.likelihood.plans":
            capture.setattr(f"{module}.is_capturing", lambda _: True)
        with pytest.warns(KernelWarning, match="before the capture"):
            assert_near(job(), expected)
        assert not launches.checked
        assert not launches.used
        capture.undo()
        job()
    assert len(launches.used) == 5


def test_the_saved_shapes_are_known_without_running_anything(on_triton):
    net, x = DiffusionNetwork(3, 2), torch.zeros(4, 6, 3)
    o, options = operands_of(net, x, None, None, Draw(20))
    on_triton()
    with kernels.watching_launches() as launches:
        _, shapes = plans.possible_saved_shapes(o, options)
        assert not launches.checked
        assert shapes == [tensor.shape for tensor in plans.plan_for(o, options).estimate(o).saved]


def test_the_plain_path_waits_for_nothing_during_a_capture(monkeypatch):
    monkeypatch.setenv("DIFFNET_KERNELS", "torch")
    monkeypatch.setattr("diffnet.likelihood.may_wait", lambda _: False)
    net, x, arguments, ratio = case(**CASES["everything"])
    found = record(lambda: derivatives(net, x, arguments, ratio))
    assert found.launches
    assert not found.waits


def test_sizes_and_path_counts_share_a_few_variants_and_each_is_checked(on_triton):
    sizes = [(1, 1), (3, 2), (16, 8), (17, 9), (32, 16), (48, 5), (62, 13), (65, 1), (112, 16)]
    on_triton()
    with kernels.watching_launches() as launches:
        for (observed, hidden), paths in itertools.product(sizes, [1, 2, 16, 20, 33, 64, 65, 208]):
            x = torch.zeros(1 + paths * 3 * observed)[1:].view(paths, 3, observed)  # not aligned
            derivatives(DiffusionNetwork(observed, hidden), x, {"paths": paths}, False)
    assert launches.used <= launches.checked
    assert launches.counts() == {
        "steps_kernel": 3, "weights_kernel": 6, "moments_kernel": 6, "parameters_kernel": 2,
        "frames_kernel": 2,
    }  # fmt: skip


@pytest.mark.cuda
@pytest.mark.parametrize("name", CASES)
def test_on_a_card_the_kernels_pass_their_check_and_are_recorded(name):
    net, x, arguments, ratio = case(**CASES[name])
    with kernels.no_verdicts(), recording_kernels() as ran:
        derivatives(net.float().cuda(), x.float().cuda(), arguments, ratio)
    assert ran == {"triton"}


@pytest.mark.cuda
def test_a_graph_captured_before_any_check_holds_the_plain_path(monkeypatch):
    net, x = DiffusionNetwork(3, 2).cuda(), torch.randn(4, 6, 3, device="cuda")
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with monkeypatch.context() as patch, torch.cuda.stream(side):
        patch.setenv("DIFFNET_KERNELS", "torch")
        net(x)  # cuBLAS cannot start up during a capture
    with (
        kernels.no_verdicts(),
        pytest.warns(KernelWarning, match="before the capture"),
        torch.cuda.graph(graph, stream=side),
    ):
        found = net(x)
    torch.manual_seed(1)
    graph.replay()
    torch.manual_seed(1)
    assert_close(found, net(x), rtol=1e-4, atol=1e-4)


def test_triton_passes_in_its_interpreter():
    kernels.pass_in_interpreter(__file__)


def recorded(on_triton, **options):
    net, x, arguments, ratio = case(**options)
    net, x = net.float(), x.float().mT.contiguous().mT
    on_triton()
    return record(lambda: derivatives(net, x, arguments, ratio))


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient_take_twelve_launches_and_one_wait(name, on_triton):
    """With the caller's own sum, and a copy of an x that is not contiguous."""
    found = recorded(on_triton, **CASES[name])
    assert len(found.kernels) == 5
    assert len(found.launches) <= 12, found.launches
    assert len(found.waits) == 1, found.waits


def test_nothing_waits_during_a_capture(on_triton, monkeypatch):
    monkeypatch.setattr("diffnet.likelihood.may_wait", lambda _: False)
    assert not recorded(on_triton, **CASES["everything"]).waits


@pytest.mark.parametrize(("capability", "name"), [(75, "clock"), (80, "everything"), (90, "big")])
def test_the_kernels_compile_within_each_cards_shared_memory(
    capability, name, on_triton, monkeypatch
):
    monkeypatch.setattr(
        "diffnet.likelihood.cuda.sizes._has_tensor_cores", lambda _: capability > 75
    )
    for launch in recorded(on_triton, **(CASES | FULL_SIZE)[name]).kernels:
        found = resources(launch, capability)
        assert found.shared <= kernels.SHARED_MEMORY[capability]
        assert found.spilled < 2048


@pytest.mark.cuda
def test_a_graph_draws_new_paths_at_each_replay_and_reads_new_input():
    from benchmarks.measure import graphed

    net, x = DiffusionNetwork(3, 2, **EVERYTHING).cuda(), torch.randn(4, 6, 3, device="cuda")
    lengths = torch.tensor([6, 3, 1, 5], device="cuda")

    def step():
        value = net(x, lengths)
        return value.detach(), *torch.autograd.grad(value.sum(), list(net.parameters()))

    replay = graphed(step)
    assert not torch.equal(replay()[0].clone(), replay()[0])
    x.normal_()
    torch.manual_seed(1)
    expected = step()
    torch.manual_seed(1)
    assert_close(replay(), expected)
    lengths[1] = 1000
    assert replay()[0].isnan().tolist() == [False, True, False, False]
