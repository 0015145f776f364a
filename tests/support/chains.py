"""Random Markov chains, and what inference must say of them, found by listing every path."""

import itertools
import math

import torch

from hmm.kernels.chains import Chains

TOPOLOGIES = ["dense", "left_right", "scattered", "extreme"]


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
