"""Sequences that break naive inference, and arguments that must be refused."""

import math

import pytest
import torch
from support.chains import TOPOLOGIES, arguments, random_chains
from torch.testing import assert_close

from hmm import forward_backward, forward_filter, log_likelihood, sample_paths, viterbi

FUNCTIONS = [forward_backward, forward_filter, log_likelihood, sample_paths, viterbi]


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_nan_padding_changes_nothing_and_gradients_are_finite(topology, device):
    c = random_chains(6, topology, [20, 25, 30], torch.float32, device=device)
    inputs = [tensor.requires_grad_() for tensor in c[:4]]
    together, best, counts = forward_backward(*arguments(c)), viterbi(*arguments(c)), 0
    for n, length in enumerate([20, 25, 30]):
        given = c.initial, c.transition, c.emission[:, n : n + 1, :length], None, c.final
        alone, counts = forward_backward(*given), counts + forward_backward(*given)[2]
        assert_close(together.log_likelihood[:, n], alone.log_likelihood[:, 0])
        assert_close(together.posteriors[:, n, :length], alone.posteriors[:, 0])
        assert_close(best.states[:, n, :length], viterbi(*given).states[:, 0])
        assert (together.posteriors[:, n, length:] == 0).all()
        assert (best.states[:, n, length:] == -1).all()
    assert_close(together.transition_counts, counts)
    gradients = torch.autograd.grad(together.log_likelihood.sum(), inputs)
    assert all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.parametrize("shape", [(0, 5, 3), (2, 0, 3), (0, 0, 3), (0, 2, 5, 3)])
def test_empty_batches_and_sequences_have_defined_results(shape, device):
    emission = torch.zeros(shape, device=device, requires_grad=True)
    given = torch.zeros(3), torch.zeros(3, 3), emission
    result = forward_backward(*given)
    assert_close(result.log_likelihood, emission.new_zeros(shape[:-2]))
    assert result.posteriors.shape == forward_filter(*given).log_filtered.shape == shape
    assert (result.transition_counts == 0).all()
    assert viterbi(*given).states.shape == sample_paths(*given).shape == shape[:-1]
    result.log_likelihood.sum().backward()


def test_a_sequence_with_no_legal_path_scores_minus_infinity(device):
    c = random_chains(7, "left_right", [2, 9], models=1, device=device)
    inputs = [tensor.requires_grad_() for tensor in c[:4]]
    result = forward_backward(*arguments(c))
    assert result.log_likelihood[0].isfinite().tolist() == [False, True]
    assert result.log_likelihood[0, 0] == viterbi(*arguments(c)).log_probability[0, 0] == -math.inf
    assert (result.posteriors[0, 0] == 0).all()
    assert result.transition_counts.sum().item() == pytest.approx(8)
    assert (sample_paths(*arguments(c))[0, 0] == -1).all()
    gradients = torch.autograd.grad(result.log_likelihood.sum(), inputs)
    assert all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("batch", [1, 20])
@pytest.mark.parametrize("gap", [500, 50_000, 1e30])
def test_only_the_far_less_likely_state_is_reachable(gap, batch, dtype, device):
    emission = torch.tensor([0, -gap], dtype=dtype, device=device).expand(batch, 10, 2)
    given = torch.tensor([0.0, 1.0]).log(), torch.eye(2).log(), emission
    result = forward_backward(*given)
    assert result.log_likelihood[-1].item() == pytest.approx(-10 * gap, rel=1e-7)
    assert_close(result.posteriors[0], emission.new_tensor([0, 1]).expand(10, 2))
    assert viterbi(*given).states.tolist() == [[1] * 10] * batch


def test_a_state_that_falls_far_behind_can_still_win(device):
    """Each state leads by 2,000 nats at some point, and they finish level."""
    lead = torch.tensor([[100.0, 0.0]] * 20 + [[0.0, 100.0]] * 20, device=device)
    result = forward_backward(torch.zeros(2), torch.eye(2).log(), lead[None])
    assert result.log_likelihood.item() == pytest.approx(2000 + math.log(2))
    assert_close(result.posteriors, torch.full_like(result.posteriors, 0.5))


@pytest.mark.parametrize("topology", ["dense", "left_right"])
def test_100_000_frames_in_float32_agree_with_float64(topology, device):
    c = random_chains(8, topology, [100_000], torch.float32, models=1, device=device)
    c = c._replace(emission=c.emission - 40)
    single = forward_backward(*arguments(c))
    double = forward_backward(*arguments(c._replace(emission=c.emission.double())))
    assert_close(single.posteriors.double(), double.posteriors, rtol=0, atol=1e-4)
    assert_close(single.log_likelihood.double(), double.log_likelihood, rtol=2e-7, atol=0)
    assert_close(single.transition_counts.double(), double.transition_counts, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_raised_to_float32(dtype):
    given = [
        tensor.to(dtype) for tensor in (torch.randn(3), torch.randn(3, 3), torch.randn(2, 9, 3))
    ]
    with torch.autocast("cpu"):
        result = forward_backward(*given)
    assert_close(result, forward_backward(*(tensor.float() for tensor in given)))


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("topology", ["dense", "left_right"])
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_bad_emission_is_refused_by_sequence_and_frame(function, topology, value, device):
    c = random_chains(5, topology, [9, 7, 8], device=device)
    c.emission[1, 2, 1, 4] = value  # in a left-right chain, no path is there yet
    with pytest.raises(ValueError, match=f"log_emission is {value} in sequence 2, at frame 1"):
        function(*arguments(c))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"log_initial": torch.tensor([0, math.nan, 0])}, "log_initial holds nan"),
        ({"log_transition": torch.full((3, 3), math.inf)}, "log_transition holds inf"),
        ({"log_transition": torch.zeros(3, 4)}, r"log_transition must end in \(3, 3\)"),
        ({"log_final": torch.zeros(2)}, r"log_final must end in \(3,\)"),
        ({"log_emission": torch.zeros(5, 3)}, "log_emission must be"),
        ({"lengths": torch.tensor([5, 6])}, "sequence 1 has length 6"),
        ({"lengths": torch.tensor([5])}, "each of the 2 sequences"),
        ({"log_initial": torch.zeros(4, 3), "log_final": torch.zeros(5, 3)}, "do not broadcast"),
    ],
)
def test_malformed_arguments_are_refused(change, message):
    given = {
        "log_initial": torch.zeros(3),
        "log_transition": torch.zeros(3, 3),
        "log_emission": torch.zeros(2, 5, 3),
    }
    with pytest.raises(ValueError, match=message):
        forward_backward.__wrapped__(**given | change)  # as users call it: no annotations checked
