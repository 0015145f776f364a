"""The fused kernels against the plain loop, their noise, and the settings they must work in."""

import itertools
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from scipy import stats
from support import kernels
from support.networks import VARIANTS, random_network, seeded
from torch.testing import assert_close

from benchmarks.launches import record, resources
from diffnet.kernels import (
    START,
    Filtered,
    Filtering,
    Recursion,
    keyed_noise,
    particle_filter,
    plain,
    plain_noise,
)
from seqbatch.kernels import KernelWarning, recording_kernels

SEED = torch.tensor(0x1234_5678_9ABC_DEF)
AWKWARD = list(itertools.product([1, 5, 33], [1, 20, 1000]))


def recursion(hidden, paths, sources=None, dtype=torch.float64, device="cpu", steps=9):
    """Two networks of two ragged sequences. With no `sources`, the dispersion is diagonal."""
    readout = torch.randn(2, 3, hidden) / hidden**0.5
    floats = (
        torch.randn(4, paths, hidden) if sources else torch.randn(1, 1, hidden),
        torch.randn(4, steps, hidden),
        torch.randn(4, steps, hidden) / hidden**0.5,
        torch.randn(2, hidden, hidden) / hidden**0.5,
        readout.mT @ readout,
        torch.randn(hidden, sources) / sources**0.5 if sources else torch.randn(hidden).diag(),
        0.3 + 0.6 * torch.rand(2, steps, 4),
    )
    counts, keys = torch.tensor([steps, 0, 1, steps - 3]), torch.tensor([0, -7, 2**40 + 1, 3])
    return Recursion(*(t.to(device) for t in (*(f.to(dtype) for f in floats), counts, SEED, keys)))


@kernels.interpreted
def test_interpreted_triton_draws_numbas_noise():
    """Triton's own Philox is also an independent check of ours."""
    from diffnet.kernels import cuda

    keys, out = torch.tensor([0, -7, 2**40 + 1]), torch.empty(3, 7, 300)
    cuda.fill_noise(SEED, keys, START, out)
    assert_close(out, keyed_noise(SEED, keys, START, 7, 300), rtol=0, atol=2e-5)


def filtering(hidden, paths, device="cpu", dtype=torch.float64):
    r, steps = recursion(hidden, paths, sources=1), 9
    floats = (
        r.start, torch.randn(4, steps, paths, hidden), 2 * r.evidence, r.evidence.flip(1) / 3,
        r.recurrent, r.curvature, r.each(r.steps),
    )  # fmt: skip
    f = Filtering(*(t.to(dtype) for t in floats), r.counts, torch.rand(4, steps, dtype=dtype))
    return Filtering(*(t.to(device) for t in f))


def run_filter(backend, f):
    out = Filtered(*map(torch.empty_like, particle_filter(f, 0.5)))
    backend.run_filter(f, 0.5, out)
    return out


@pytest.mark.parametrize(("hidden", "paths"), AWKWARD)
def test_the_filter_kernel_is_the_plain_loop(hidden, paths, device):
    f = filtering(hidden, paths, device)
    found = particle_filter(f, 0.5)
    assert_close(found, run_filter(plain, f))
    assert paths == 1 or (found.parents != torch.arange(paths, device=device)).any()


@kernels.interpreted
@pytest.mark.parametrize(("hidden", "paths"), [(1, 1), (5, 20), (31, 70)])
def test_interpreted_triton_filter_is_the_plain_loop(hidden, paths):
    from diffnet.kernels import cuda

    f = filtering(hidden, paths)
    assert_close(run_filter(cuda, f), run_filter(plain, f))


@pytest.fixture
def first_use(monkeypatch):
    """Call it to send CPU tensors down a CUDA path that nothing has checked."""
    pytest.importorskip("triton")
    with kernels.no_verdicts():
        yield lambda: monkeypatch.setattr(
            "diffnet.kernels.operators.kernel_name", lambda _: "triton"
        )


@kernels.interpreted
@pytest.mark.parametrize("spoilt", [None, "log_gains", "shares", "parents"])
def test_interpreted_filter_runs_only_if_it_is_right(spoilt, first_use, monkeypatch):
    f = filtering(5, 20, dtype=torch.float32)
    expected = run_filter(plain, f)
    first_use()
    if spoilt:
        kernel = "diffnet.kernels.cuda.filter.filter_kernel"
        kernels.spoil(monkeypatch, kernel, spoilt, lambda tensor: tensor.copy_(tensor.roll(1, -1)))
    with (
        pytest.warns(KernelWarning, match=spoilt) if spoilt else nullcontext(),
        recording_kernels() as ran,
    ):
        assert_close(particle_filter(f, 0.5), expected, rtol=1e-4, atol=1e-4)
    assert ran == {"torch" if spoilt else "triton"}


@kernels.interpreted
def test_interpreted_wrong_noise_gives_way(first_use, monkeypatch):
    given = SEED, torch.arange(3), START, 5, 7
    expected = keyed_noise(*given)
    first_use()
    kernels.spoil(monkeypatch, "diffnet.kernels.cuda.noise.noise_kernel", "out")
    with pytest.warns(KernelWarning, match="the noise"):
        assert_close(keyed_noise(*given), expected)


def test_the_filters_probe_compares_resamplings_that_rounding_cannot_flip():
    probes = pytest.importorskip("diffnet.kernels.cuda.probes")
    dtypes = torch.float32, torch.float64
    for paths, nodes, dtype in itertools.product([16, 32, 64, 128], [16, 32, 64], dtypes):
        f = probes.filtering_for(probes.FilterVariant(paths, nodes, dtype, dtype))
        expected, clear = probes.filtered_by_definition(f)
        assert (expected.parents[clear] != torch.arange(paths - 3)).any()
        nudged, _ = probes.filtered_by_definition(f._replace(offsets=f.offsets + 9e-4))
        assert nudged.parents[clear].equal(expected.parents[clear])


def test_the_filter_and_the_noise_have_a_few_variants_and_each_is_checked(first_use):
    first_use()
    with kernels.watching_launches() as launches:
        for hidden, paths in itertools.product([1, 2, 5, 16, 17, 32], [1, 16, 17, 20, 32]):
            particle_filter(filtering(hidden, paths), 0.5)
            keyed_noise(SEED, torch.arange(paths + 1)[1:], hidden << 28, hidden, paths)
    assert launches.used <= launches.checked
    assert launches.counts() == {"filter_kernel": 4, "noise_kernel": 1}


@pytest.mark.parametrize(("first", "steps"), [(START, 1), (START, 7), (0, 4), (6, 3), (2**33, 5)])
@pytest.mark.parametrize("seed", [SEED, -SEED])
def test_the_noise_kernel_is_the_plain_definition(seed, first, steps, device):
    keys, out = torch.tensor([0, -7, 2**40 + 1], device=device), torch.empty(3, steps, 300)
    plain.fill_noise(seed.to(device), keys, first, out := out.to(device))
    assert_close(out.cpu(), keyed_noise(seed, keys.cpu(), first, steps, 300), rtol=0, atol=1e-5)


def test_philox_gives_its_published_answer():
    """From the known-answer tests of Random123."""
    counter = torch.tensor([0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344])
    words = plain_noise.philox(*counter, torch.tensor(0x299F31D0_A4093822))
    assert list(map(int, words)) == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]


def test_triton_passes_in_its_interpreter():
    kernels.pass_in_interpreter(__file__)


def test_the_filter_and_the_noise_compile_for_gpus(monkeypatch):
    pytest.importorskip("triton")
    f = filtering(5, 20, dtype=torch.float32)
    monkeypatch.setattr("diffnet.kernels.operators.kernel_name", lambda _: "triton")
    found = record(lambda: (particle_filter(f, 0.5), keyed_noise(SEED, torch.arange(3), 0, 5, 7)))
    assert len(found.kernels) == 2
    for launch, (capability, limit) in itertools.product(
        found.kernels, kernels.SHARED_MEMORY.items()
    ):
        assert resources(launch, capability).shared <= limit


def is_standard_normal(numbers):
    numbers = numbers.flatten().double().numpy()
    tails = stats.binomtest(int((abs(numbers) > 3.5).sum()), len(numbers), 2 * stats.norm.sf(3.5))
    return min(stats.kstest(numbers, "norm").pvalue, tails.pvalue) > 1e-3


def neighbours_are_independent(noise):
    """No correlation of values or of squares between nearby places along any axis."""
    for numbers, axis, lag in itertools.product([noise, noise**2], range(noise.ndim), [1, 2, 4]):
        pair = [numbers.narrow(axis, at, noise.shape[axis] - lag).flatten() for at in (0, lag)]
        if abs(np.corrcoef(*pair)[0, 1]) * len(pair[0]) ** 0.5 > 4:
            return False
    return True


def test_noise_is_normal_and_independent_across_seeds_keys_steps_and_paths(device):
    keys = (torch.arange(5)[:, None] << 32 | torch.arange(8)).flatten().to(device)
    seeds = torch.arange(6, device=device)
    noise = torch.stack([keyed_noise(seed, keys, START, 21, 100) for seed in seeds]).cpu()
    noise = noise.unflatten(1, (5, 8))
    assert is_standard_normal(noise)
    assert neighbours_are_independent(noise)
    assert not is_standard_normal(noise.clamp(-3.4, 3.4))
    assert not is_standard_normal(noise * 1.02)
    assert not neighbours_are_independent(noise + 0.02 * noise.roll(1, 3))
    assert not neighbours_are_independent(noise.sign() * noise[:1].abs())


@pytest.mark.cuda
def test_cuda_draws_the_cpus_noise():
    keys = torch.arange(9)
    found = keyed_noise(SEED.cuda(), keys.cuda(), START, 9, 300).cpu()
    assert_close(found, keyed_noise(SEED, keys, START, 9, 300), rtol=0, atol=1e-3)


def test_forked_workers_give_the_parents_result():
    net, x = random_network(8, 6, **VARIANTS["leak"]), torch.randn(64, 40, 8)

    def job():
        return net.log_prob(x, generator=seeded()).detach()

    expected = job()  # starts the parent's threads before it forks
    assert_close(kernels.in_forked_workers(job), [expected, expected])


def test_a_read_only_install_works(tmp_path):
    code = "import torch; print(diffnet.DiffusionNetwork(3, 2)(torch.ones(1, 4, 3)).isfinite())"
    assert "True" in kernels.run_from_read_only_install(tmp_path, ["diffnet", "seqbatch"], code)


def test_the_operators_pass_torchs_own_checks():
    torch.library.opcheck(torch.ops.diffnet.filter, (*filtering(5, 20), 0.5))
    torch.library.opcheck(torch.ops.diffnet.noise, (SEED, torch.arange(3), 0, 5, 7))
