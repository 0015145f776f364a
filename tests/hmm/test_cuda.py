"""The CUDA path with no GPU: in Triton's interpreter, with its launches counted, and compiled."""

import copy

import pytest
import torch
from support import kernels
from support.chains import OPERATORS, assert_is_the_plain_loop, assert_spoils_one, random_chains
from torch.testing import assert_close

from hmm import HMM, GaussianMixture, fully_connected, left_right

small = pytest.importorskip("hmm.kernels.cuda.small")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SINGLE, DOUBLE = torch.float32, torch.float64
MAIN = ["smooth", "gradient", "best_path"]


def use_triton(patch):
    for module in ("hmm.kernels", "hmm.training.maximisation"):
        patch.setattr(f"{module}.kernel_name", lambda _: "triton")


@pytest.fixture
def triton(monkeypatch):
    use_triton(monkeypatch)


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
        (130, "dense", SINGLE, [3, 2], OPERATORS[1:]),
        (130, "extreme", SINGLE, [2], ["smooth"]),
        (70, "left_right", DOUBLE, [34, 2], MAIN[1:]),
    ],
)
def test_interpreted_triton_is_the_plain_loop(states, topology, dtype, lengths, operators, triton):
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
@pytest.mark.parametrize(("states", "long"), [(3, 99), (2, 2), (65, 99)])
def test_interpreted_bad_values_spoil_only_their_own_score(states, long, triton, monkeypatch):
    monkeypatch.setattr(small, "LONG", long)
    assert_spoils_one(states, "left_right", ["smooth", "best_path"])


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
