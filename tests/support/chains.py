"""Random Markov chains, and what inference must say of them, found by listing every path."""

import itertools
import math
from unittest.mock import patch

import torch
from torch.testing import assert_close

import hmm.kernels
from hmm.kernels.chains import Chains

TOPOLOGIES = ["dense", "left_right", "scattered", "extreme"]
OPERATORS = ["score", "forward", "smooth", "gradient", "best_path", "draw_path"]


def random_chains(states, topology, lengths, dtype=torch.float64, models=2, device="cpu"):
    """Unnormalised chains over ragged sequences, whose padding is NaN."""
    lengths = torch.tensor([lengths] * models)
    initial, final = torch.randn(2, models, states, dtype=dtype)
    transition = torch.randn(models, states, states, dtype=dtype)
    emission = 5 * torch.randn(*lengths.shape, int(lengths.max()), states, dtype=dtype)
    if topology == "left_right":
        transition[:, torch.ones(states, states).triu().tril(2) == 0] = -math.inf
        initial[:, 1:] = final[:, :-1] = -math.inf
    elif topology == "scattered":
        for weights, share in ((initial, 0.3), (transition, 0.6), (final, 0.3), (emission, 0.1)):
            weights[torch.rand(weights.shape) < share] = -math.inf
    elif topology == "extreme":  # dense, but far beyond what scaling can hold
        transition, emission = 300 * transition, 100 * emission
    emission[torch.arange(emission.shape[2]) >= lengths[..., None]] = math.nan
    return Chains(*(t.to(device) for t in (initial, transition, final, emission, lengths)))


def every_path(initial, transition, emission, final):
    """All paths through one sequence, `(paths, frames)`, and their log-weights."""
    frames, states = emission.shape
    paths = torch.tensor(list(itertools.product(range(states), repeat=frames)))
    weights = initial[paths[:, 0]] + final[paths[:, -1]]
    weights = weights + transition[paths[:, :-1], paths[:, 1:]].sum(1)
    return paths, weights + emission[torch.arange(frames), paths].sum(1)


def arguments(chains):
    """In the order that the public functions take."""
    return chains.initial, chains.transition, chains.emission, chains.lengths, chains.final


def extras(name, chains):
    """Whatever an operator takes after the chains."""
    emission = chains.emission
    more = {
        "gradient": torch.randn(emission.shape[:2]),
        "draw_path": torch.rand(emission.shape[:3]),
    }
    return [more[name].to(emission)] if name in more else []


def assert_is_the_plain_loop(chains, operators=OPERATORS):
    tolerance = 1e-9 if chains.emission.dtype == torch.float64 else 3e-4
    for name in operators:
        operator, given = getattr(hmm.kernels, name), (*chains, *extras(name, chains))
        with patch("hmm.kernels.kernel_name", return_value="torch"):
            expected = operator(*given)
        message = f"{name}: {{}}".format
        assert_close(operator(*given), expected, rtol=tolerance, atol=tolerance, msg=message)


def assert_spoils_one(states, topology, operators=OPERATORS, device="cpu"):
    """Bad lengths, frames and models give NaN for their own sequences, and change no other."""
    c = random_chains(states, topology, [5] * 5, device=device)._replace(final=None)
    bad = c._make(None if tensor is None else tensor.clone() for tensor in c)
    bad.lengths[0, :2] = torch.tensor([2**32 + 5, -1])
    bad.emission[0, 2, 1, -1], bad.emission[0, 3, 4, 0] = math.nan, math.inf
    bad.transition[1, -1, 0] = math.nan
    for name in operators:
        operator, more = getattr(hmm.kernels, name), extras(name, c)
        found, expected = operator(*bad, *more), operator(*c, *more)
        found, expected = ((found,), (expected,)) if name == "score" else (found, expected)
        if name != "gradient":
            assert found[0].isnan().flatten().tolist() == [True] * 4 + [False] + [True] * 5
        for one, other in zip(found[: 1 if name == "gradient" else 2], expected, strict=False):
            assert_close(one[0, 4], other[0, 4])
        assert not name.endswith("path") or (found[1] < states).all()
