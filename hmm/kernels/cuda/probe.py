"""One variant of an operator against the plain loop in float64, on small random chains."""

import math
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from hmm.kernels import plain
from hmm.kernels.chains import last_frames
from hmm.kernels.cuda import large, small
from hmm.kernels.operands import Operands, run_on_chains, split_counts
from seqbatch.kernels.verdicts import compare

if TYPE_CHECKING:
    from hmm.kernels.cuda.variants import Variant

_TOLERANCES = {torch.float32: 2e-4, torch.float64: 1e-9}
_MARGIN = 1e-4  # more than rounding can move a cumulative probability


class Trial(NamedTuple):
    batch: int
    frames: int
    states: int
    arcs: tuple[int, int]  # from each state to the next ones in a ring, in each of two models
    contrast: float = 1  # the spread of the emissions


def probe(variant: "Variant", device: torch.device) -> None:
    name, tolerance = variant.name, _TOLERANCES[variant.dtype]
    generator = torch.Generator().manual_seed(0)
    for trial in _trials(variant.tiles):
        c, rest = _operands(variant, trial, generator)
        on_card = Operands._make(t if t is None else t.to(device) for t in c)
        scores, *found = variant.run(on_card, *(tensor.to(device) for tensor in rest))
        exact = Operands._make(t.double() if t is not None and t is not c.lengths else t for t in c)
        rest = [tensor.double() for tensor in rest]
        best, *expected = run_on_chains(plain, name, exact, *rest)
        compare("gradient" if name == "gradient" else "score", scores, best, tolerance)
        if name == "best_path":  # where paths tie, either is right
            path = found[0].cpu()
            compare("path's length", path >= 0, expected[0] >= 0, 0)
            compare("path's weight", _weight_of(path, exact), best, tolerance)
        elif name == "draw_path":
            clear = _clear_draws(exact, rest[0])
            compare("path", found[0].cpu()[clear], expected[0][clear], 0)
        elif name == "gradient":
            counts = (split_counts(each[0], *c.initial.shape) for each in (found, expected))
            for one, other in zip(*counts, strict=True):
                compare("gradient", one, other, tolerance)
        else:
            for label, one, other in zip(("posterior", "count"), found, expected, strict=False):
                compare(label, one, other, tolerance)


def _trials(tiles: small.Tiles | large.Tiles) -> list[Trial]:
    """They reach every kernel of the variant, in each of its branches, and overfill a tile."""
    if isinstance(tiles, small.Tiles):
        states = tiles.states if tiles.full else tiles.states - 1
        frames = 4 * tiles.states + 3 if tiles.scanned else 7  # three chunks
        # One model is dense and the other is not, because the passes treat those differently.
        return [Trial(64 // tiles.states + 5, frames, states, (states, max(1, states // 2)))]
    many = 2 * large.FEW_ARCS + 1
    states = 8 * many + 3  # enough for that many arcs to count as sparse
    return [
        Trial(tiles.rows + 2, 4, states, (states, many)),
        Trial(3, 4, states, (states, many), contrast=30),  # products underflow, and are redone
        Trial(3, 4, states, (many, many)),
        Trial(3, 4, states, (3, 3)),
    ]


def _clear_draws(c: Operands, uniform: Tensor) -> Tensor:
    """Which sequences have no draw so close that rounding could flip it."""
    shifted = ((uniform + by).clamp(0, 1 - _MARGIN) for by in (-_MARGIN, _MARGIN))
    lower, upper = (run_on_chains(plain, "draw_path", c, each)[1] for each in shifted)
    return (lower == upper).all(-1)


def _operands(
    variant: "Variant", trial: Trial, generator: torch.Generator
) -> tuple[Operands, list[Tensor]]:
    """And what the operator takes after them."""
    batch, frames, states, arcs, contrast = trial
    models = len(arcs)

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, dtype=variant.dtype)

    ahead = (torch.arange(states) - torch.arange(states)[:, None]) % states
    forbidden = ahead >= torch.tensor(arcs)[:, None, None]
    # Nearly normalised, so that the scores stay small beside what a wrong step would add.
    transition = normal(models, states, states).masked_fill(forbidden, -math.inf).log_softmax(-1)
    lengths = torch.tensor([frames, 0, frames - 2, 1, frames // 2]).repeat(models, batch)[:, :batch]
    operands = Operands(
        normal(models, states),
        transition + normal(models, states, 1) / 2,
        normal(models, states) if variant.final else None,
        contrast * normal(models, batch, frames, states),
        None if variant.length_dtype is None else lengths.to(variant.length_dtype),
    )
    rest = {
        "gradient": [normal(models, batch)],
        "draw_path": [normal(models, batch, frames).sigmoid()],
    }
    return operands, rest.get(variant.name, [])


def _weight_of(path: Tensor, operands: Operands) -> Tensor:
    """The log-weight of each path, whose padding is −1."""
    c, _ = operands.as_chains()
    model, state = torch.arange(len(path))[:, None, None], path.clamp(min=0)
    terms = c.emission.gather(-1, state[..., None])[..., 0]
    terms[..., :1] += c.initial[model, state[..., :1]]
    terms[..., 1:] += c.transition[model, state[..., :-1], state[..., 1:]]
    ending = last_frames(c.final[model, state][..., None], c.lengths)[..., 0]
    return terms.where(path >= 0, 0).sum(-1) + ending.where(c.lengths > 0, 0)
