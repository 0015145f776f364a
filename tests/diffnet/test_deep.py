import copy

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from diffnet import Batch
from diffnet.deep import (
    DeepClassifier,
    Examples,
    SequenceEncoder,
    clock_bank,
    fit,
    mixup,
    shuffled_batches,
)
from diffnet.deep.muon import Muon


def bumps(count):
    """Ragged, unevenly timed sequences whose class is the order of two bumps. Padding is NaN."""
    labels, lengths = torch.arange(count) % 2, torch.randint(8, 13, (count,))
    times = (torch.rand(count, 12) + 0.5).cumsum(1)
    wave = (torch.pi * 2 * times / times.gather(1, lengths[:, None] - 1)).sin()
    x = torch.randn(count, 12, 3) * 0.3
    x[..., 0] += wave * (2 * labels[:, None] - 1)
    x[torch.arange(12) >= lengths[:, None]] = torch.nan
    return Examples(x, labels, lengths, times)


def small(encoder=None):
    encoder = encoder or nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 4))
    return DeepClassifier(encoder, clock_bank(2, 4, hidden=4, duration=9, paths=6))


def test_it_learns_ragged_sequences_and_moves_every_block_of_weights(device):
    model, train, test = small().to(device), bumps(40), bumps(60).to(device)
    before = copy.deepcopy(model)
    losses = fit(model, DataLoader(TensorDataset(*train), 16, shuffle=True), 60, rate=0.03)
    assert losses[-10:].mean() < 0.6 * losses[:3].mean()
    assert model(test.x, test.lengths, test.times).argmax(1).equal(test.targets)
    assert (model.bank.networks.weight != before.bank.networks.weight).all()
    assert (model.encoder[0].weight != before.encoder[0].weight).all()


def test_a_score_is_the_banks_and_depends_on_its_sequence_alone():
    model, (x, _, lengths, times) = small().eval(), bumps(5)
    scores = model(x, lengths, times)
    for row, length in enumerate(lengths.tolist()):
        alone = model(x[row, None, :length], times=times[row, None, :length])
        torch.testing.assert_close(alone[0], scores[row])
    banks = model.bank(*model.encode(x, lengths, times)) / lengths[:, None]
    torch.testing.assert_close(model(x, lengths, times, paths=2000), banks, atol=0.05, rtol=0)


def test_the_encoders_gradient_is_that_of_the_likelihood():
    model, x = small(nn.Linear(3, 4)).double().eval(), torch.randn(1, 5, 3).double()
    with torch.no_grad():
        model.bank.networks.weight.normal_(0, 0.3)
    direction = torch.randn(4, 3).double()

    def score(step):
        weight = {"encoder.weight": model.encoder.weight + step * direction}
        return torch.func.functional_call(model, weight, x, {"paths": 30_000})[0, 0]

    step = torch.zeros((), dtype=torch.float64, requires_grad=True)
    (slope,) = torch.autograd.grad(score(step), step)
    assert slope.item() == pytest.approx((score(1e-4) - score(-1e-4)).item() / 2e-4, rel=0.02)


def test_a_sequence_encoder_may_change_the_frames():
    class Halving(SequenceEncoder):
        def forward(self, batch):
            return Batch(batch.x[:, ::2, [0, 1, 2, 0]], (batch.lengths + 1) // 2)

    halving, (x, _, lengths, _) = small(Halving()).eval(), bumps(4)
    plain = DeepClassifier(nn.Identity(), halving.bank).eval()
    expected = plain(x[:, ::2, [0, 1, 2, 0]], (lengths + 1) // 2)
    torch.testing.assert_close(halving(x, lengths), expected)


@pytest.mark.parametrize("shape", [(6, 20), (20, 6)])
def test_muon_agrees_with_torchs(shape):
    ours, theirs = nn.Parameter(torch.ones(*shape, 1)), nn.Parameter(torch.ones(shape))
    optimisers = (
        Muon([ours], torch.tensor(0.1), 0.3),
        torch.optim.Muon([theirs], 0.1, 0.3, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
    )
    for gradient in torch.randn(4, *shape):
        ours.grad, theirs.grad = gradient[..., None].clone(), gradient.clone()
        for optimiser in optimisers:
            optimiser.step()
    torch.testing.assert_close(ours[..., 0], theirs, atol=0.005, rtol=0)


def test_shuffled_batches_use_every_example_equally():
    batches = shuffled_batches(Examples(torch.arange(5.0), torch.arange(5)), 3)
    x, targets = map(torch.cat, zip(*(next(batches)[:2] for _ in range(5)), strict=True))
    assert x.long().equal(targets)
    assert targets.bincount().tolist() == [3] * 5


def test_mixup_blends_targets_as_it_blends_sequences():
    mixed = mixup(Examples(torch.eye(6)[:, None], torch.arange(6)), classes=6)
    torch.testing.assert_close(mixed.x[:, 0], mixed.targets)
    assert ((mixed.targets.diagonal() > 0.5) & (mixed.targets.diagonal() < 1)).all()


def test_batches_that_run_out_are_refused():
    with pytest.raises(ValueError, match="ran out"):
        fit(small(), iter([bumps(4)]), steps=2)


@pytest.mark.cuda
def test_a_graph_trains_as_ordinary_steps_do():
    model, batches = small().cuda(), [bumps(16), bumps(16), bumps(7)]
    graphed = fit(copy.deepcopy(model), batches, 60, rate=0.03)
    plain = fit(model, batches, 60, rate=0.03, cuda_graph=False)
    torch.testing.assert_close(graphed, plain, atol=0.1, rtol=0)  # their hidden noise differs


@pytest.mark.cuda
def test_a_graph_of_the_plain_path_trains(monkeypatch):
    monkeypatch.setenv("DIFFNET_KERNELS", "torch")
    losses = fit(small().cuda(), [bumps(16), bumps(16)], 60, rate=0.03)
    assert losses[-10:].mean() < 0.6 * losses[:3].mean()


@pytest.mark.cuda
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_graph_trains_a_model_that_is_not_on_the_current_device():
    losses = fit(small().to("cuda:1"), [bumps(16), bumps(16)], 60, rate=0.03)
    assert losses[-10:].mean() < 0.6 * losses[:3].mean()
    assert torch.cuda.current_device() == 0
