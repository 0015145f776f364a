"""Eq. 18 by EM and by gradient ascent, and eq. 19."""

import copy

import pytest
import torch
from support.networks import VARIANTS, literal_log_densities, random_network, seeded
from torch.testing import assert_close

from diffnet import Batch, DiffusionNetwork, NetworkBank, em_round, fit_em


@pytest.mark.parametrize("variant", VARIANTS)
def test_an_em_round_maximises_the_weighted_joint_density(variant):
    net, times = random_network(**VARIANTS[variant]), torch.arange(8).double() / 10
    x, lengths = net.sample(6, 8, times=times).observed, torch.tensor([8, 3, 8, 5, 8, 8])
    paths = net.hidden_paths(x, lengths, times, generator=seeded())
    before = copy.deepcopy(net)
    em_round(net, [Batch(x, lengths, times)], prior=0.5, generator=seeded())
    net.log_dispersion.data = before.log_dispersion.data  # the drift is fitted at the old σ

    objective = net.log_prior(0.5)
    for i, n in enumerate(lengths):
        log_w, log_h = literal_log_densities(net, paths.states[i, :, :n], x[i, :n], times[:n])
        objective = objective + (paths.weights[i] * (log_w + log_h)).sum()
        # EM keeps the last hidden step, at the noise that it expects: none.
        state = torch.cat([paths.states[i, :, n - 2], x[i, n - 2].expand(20, -1)], -1)
        change = (net.activation(state) - before.activation(state))[:, :2] @ net.hidden_whitening.T
        leak = net.hidden_leak
        reach = 2 / leak * torch.tanh(torch.tensor(leak / 20)) if leak else 0.1
        objective = objective - reach / 2 * (paths.weights[i] * change.square().sum(-1)).sum()
    for gradient in torch.autograd.grad(objective, [net.bias, net.weight]):
        assert gradient.abs().max() < 1e-4


def test_with_no_hidden_nodes_em_is_least_squares():
    net, x = random_network(hidden=0, learn_dispersion=True), torch.randn(50, 40, 3).double()
    fit_em(net, x, prior=0, rounds=1)
    inputs = torch.cat([torch.ones(50, 39, 1), x[:, :-1].sigmoid()], -1).flatten(0, 1)
    targets = 30 * x.diff(dim=1).flatten(0, 1)
    solution = torch.linalg.lstsq(inputs, targets).solution
    assert_close(torch.cat([net.bias[:, None], net.weight], 1), solution.T)
    deviation = (targets - inputs @ solution).square().mean(0).div(30).sqrt()
    assert_close(net.dispersion, deviation, rtol=1e-3, atol=0)


def test_batches_add_up_to_the_whole():
    whole = random_network(hidden=0, batch_shape=(2,), **VARIANTS["learned"])
    parts, x = copy.deepcopy(whole), torch.randn(2, 9, 6, 3).double()
    expected = em_round(whole, [Batch(x)])
    assert_close(em_round(parts, [Batch(x[:, :4]), Batch(x[:, 4:])]), expected)
    assert_close(parts.state_dict(), whole.state_dict())


def known_network(**options):
    """A hidden node that swings through the sigmoid's whole range, and two nodes that follow it."""
    net = DiffusionNetwork(2, 1, dt=0.1, leak=1.0, lateral=False, **options)
    net.bias.data = torch.tensor([-3.0, -2.0, 1.0])
    net.weight.data = torch.tensor([[1.0, 1.0, 0.0], [6.0, 0.0, 0.0], [-4.0, 0.0, 0.0]])
    return net


def by_adam(net, x):
    optimiser = torch.optim.Adam(net.parameters(), lr=0.1)
    for batch in torch.randint(len(x), (300, 100)):
        optimiser.zero_grad()
        (-net(x[batch]).mean() - net.log_prior(0.01) / len(x)).backward()
        optimiser.step()


def by_em(net, x):
    fit_em(net, x, prior=0.01, rounds=40)


@pytest.mark.parametrize("fit", [by_em, by_adam])
def test_a_known_network_is_recovered_from_its_samples(fit):
    truth = known_network(dispersion=0.7, hidden_dispersion=torch.eye(1))
    x, unseen = truth.sample(1600, 20).observed.split([1000, 600])

    def shortfall(hidden, x):
        options = {"dt": 0.1, "leak": 1.0, "lateral": False, "learn_dispersion": True}
        fit(net := DiffusionNetwork(2, hidden, **options), x)
        return net, (truth(unseen, paths=100) - net(unseen, paths=100)).mean()

    net, gap = shortfall(1, x)
    assert gap < 0.15
    assert_close(net.dispersion, truth.dispersion, rtol=0.04, atol=0)
    assert_close(net.weight[1:, 0], truth.weight[1:, 0], rtol=0.2, atol=0)
    assert shortfall(0, x)[1] > 2  # the wrong variant: no hidden node


def test_em_recovers_the_initial_distribution():
    truth, net = (known_network(learn_initial=True) for _ in range(2))
    truth.hidden_start.mean.data.fill_(-0.5)
    truth.observed_start.mean.data = torch.tensor([2.0, -1.0])
    truth.observed_start.log_scale.data.fill_(-1)
    history = fit_em(net, truth.sample(2000, 12).observed, paths=100, prior=0.01, rounds=15)
    assert history[-1] > history[1] > history[0]
    assert_close(
        net.observed_start.state_dict(), truth.observed_start.state_dict(), atol=0.05, rtol=0
    )
    assert net.hidden_start.mean < 0.5  # from 1; it trades off against the readout, so moves slowly


def test_em_recovers_how_the_first_hidden_state_depends_on_the_first_frame():
    truth, net = (known_network(couple_initial=True) for _ in range(2))
    truth.hidden_start.coupling.data = torch.tensor([[0.0, 1.0]])
    fit_em(net, truth.sample(1500, 12).observed, paths=50, prior=0.01, rounds=25)
    assert_close(net.hidden_start.coupling, truth.hidden_start.coupling, rtol=0, atol=0.25)


def test_em_needs_resampling_for_long_sequences():
    truth = known_network()
    x, shortfalls = truth.sample(3, 2000).observed, []
    for resample in (True, False):
        fit_em(net := known_network(), x, prior=0.01, rounds=15, resample=resample)
        shortfalls.append((net.weight - truth.weight)[1:, 0].abs().max())
    assert shortfalls[0] < 1 < 1.5 < shortfalls[1]


def three_classes():
    truth = random_network(batch_shape=(3,), scale=3.0).float()
    x = truth.sample(60, 25).observed.transpose(0, 1).flatten(0, 1)
    return x, torch.arange(3).repeat(60), torch.randint(15, 26, (180,))


def test_a_bank_classifies_unseen_samples_and_not_shuffled_ones():
    x, labels, lengths = three_classes()

    def accuracy(taught):  # 100 sequences: the classes are of unequal size
        bank = NetworkBank(3, 3, 2, share_dispersion=True).fit(x[:100], taught[:100], lengths[:100])
        return (bank.classify(x[100:], lengths[100:]) == labels[100:]).float().mean()

    assert accuracy(labels) > 0.9
    assert accuracy(labels[torch.randperm(180)]) < 0.7


def test_a_banks_scores_do_not_depend_on_the_rest_of_the_batch(monkeypatch):
    (x, _, lengths), bank = three_classes(), NetworkBank(3, 3, 2)
    together = bank(x, lengths, generator=seeded())
    monkeypatch.setattr("diffnet.bank._BATCH_NUMBERS", 2000)
    assert_close(bank(x[50:], lengths[50:], generator=seeded()), together[50:])


@pytest.mark.parametrize("extra", ["constant", "copy"])
def test_degenerate_features_collapse_no_variance(extra):
    x, labels, _ = three_classes()
    wider = torch.cat(
        [x, torch.full_like(x[..., :1], 0.3) if extra == "constant" else x[..., :1]], -1
    )
    options = {"learn_dispersion": True, "learn_initial": True}
    bank = NetworkBank(3, 4, 2, **options).fit(wider, labels)
    assert (bank.networks.dispersion * bank.scale).min() > 0.5
    assert bank.networks.observed_start.log_scale.min() > -4
    assert (bank.classify(wider) == labels).float().mean() > 0.9


def test_a_class_with_no_examples_is_refused():
    with pytest.raises(ValueError, match="every class from 0 to 2"):
        NetworkBank(3, 3).fit(torch.randn(4, 5, 3), torch.tensor([0, 0, 2, 2]))


@pytest.mark.parametrize(("scale", "offset"), [(1e-4, 0), (1e4, 0), (1, 1e4)])
def test_a_bank_that_learns_its_dispersion_ignores_units(scale, offset):
    (x, labels, lengths), scores = three_classes(), []
    for data in (x, x * scale + offset):
        torch.manual_seed(1)
        bank = NetworkBank(3, 3, 2, leak=3.0, share_dispersion=True).fit(data, labels, lengths)
        scores.append(bank(data, lengths))
    jacobian = 3 * (lengths[:, None] - 1) * torch.tensor(scale).log()
    assert_close(scores[1] + jacobian, scores[0], rtol=0.01, atol=0.3)


def test_em_recovers_a_network_with_a_third_of_the_values_missing():
    truth = known_network(dispersion=0.7, hidden_dispersion=torch.eye(1))
    x = truth.sample(250, 20).observed
    missing = torch.rand_like(x) < 1 / 3
    missing[:, 0] = False

    def dispersion(x, **options):
        net = known_network(learn_dispersion=True)
        net.weight.data[1:] *= 0.5
        fit_em(net, x, paths=10, prior=0.01, rounds=10, **options)
        return net.dispersion.mean(), net.weight[1:, 0]

    sigma, readout = dispersion(x.masked_fill(missing, torch.nan), missing=missing)
    whole_sigma, whole_readout = dispersion(x)
    assert_close(sigma, whole_sigma, rtol=0.05, atol=0)
    assert_close(readout, whole_readout, rtol=0.1, atol=0)
    assert dispersion(x.masked_fill(missing, 0))[0] > 1.2 * sigma  # the wrong variant: zeros


@pytest.mark.parametrize("learn_initial", [False, True])
def test_a_bank_fits_and_classifies_on_what_is_there(learn_initial):
    x, labels, lengths = three_classes()
    missing = torch.rand_like(x) < 1 / 3
    missing[0, :, 1] = missing[1] = True
    x = (1e3 * x + 1e4).masked_fill(missing, torch.nan)
    bank = NetworkBank(3, 3, 2, paths=8, share_dispersion=True, learn_initial=learn_initial)
    with pytest.raises(ValueError, match="nan in sequence 0"):
        bank.fit(x, labels, lengths)
    bank.fit(x[:90], labels[:90], lengths[:90], missing=missing[:90], rounds=4)
    with torch.no_grad():
        scores = bank(x[90:], lengths[90:], missing=missing[90:], generator=seeded())
        alone = bank(x[-2:], lengths[-2:], missing=missing[-2:], generator=seeded())
    assert (scores.argmax(1) == labels[90:]).float().mean() > 0.85
    assert_close(alone, scores[-2:], atol=0.01, rtol=0)
