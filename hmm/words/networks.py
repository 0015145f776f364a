"""Grammars compiled into networks of nodes, each of which emits by one of a lexicon's states."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hmm.words.lexicon import SILENCE, Grammar, Lexicon

_OUTSIDE = -1  # the target of an arc that ends the sentence
_PADDING = -2  # the word of a node that only fills a batch


class Networks(NamedTuple):
    """G networks, padded to N nodes with ones that nothing leads to."""

    states: Tensor  # (G, N): each node's emission state
    words: Tensor  # (G, N): the index of its word, or SILENCE
    opens: Tensor  # (G, N): whether it is the first node of a word or a silence
    starts: Tensor  # (G, N): whether a path may start there
    arcs: Tensor  # (4, arcs): network, source, target, and the index of its move
    exits: Tensor  # (4, exits): the same, for moves that end the sentence

    def chain(self, log_moves: Tensor, penalty: float = 0.0) -> tuple[Tensor, Tensor, Tensor]:
        """Log initial, transition and final weights. Entering a word costs `penalty`."""
        count, nodes = self.states.shape
        log_moves = log_moves.flatten()
        cost = (self.opens & (self.words != SILENCE)).to(log_moves.dtype) * penalty
        network, source, target, move = self.arcs
        transition = log_moves.new_full((count, nodes, nodes), -math.inf)
        transition[network, source, target] = log_moves[move] - cost[network, target] * (
            source != target
        )
        network, source, _, move = self.exits
        final = log_moves.new_full((count, nodes), -math.inf)
        final[network, source] = log_moves[move]
        return torch.where(self.starts, -cost, -math.inf), transition, final

    def count_moves(self, transitions: Tensor, last: Tensor, like: Tensor) -> Tensor:
        """How often each move was made, from counts of transitions and of last nodes."""
        counts = transitions.new_zeros(like.numel())
        counts.index_put_((self.arcs[3],), transitions[*self.arcs[:3]], accumulate=True)
        counts.index_put_((self.exits[3],), last[*self.exits[:2]], accumulate=True)
        return counts.view(like.shape)


def compile_networks(
    lexicon: Lexicon, grammars: Sequence[Grammar], device: torch.device
) -> Networks:
    built = {grammar: _NetworkBuilder(lexicon, grammar) for grammar in set(grammars)}
    nodes = np.zeros(
        (4, len(grammars), max((len(d.nodes) for d in built.values()), default=1)), np.int64
    )
    nodes[1] = _PADDING
    listed = [np.empty((0, 4), np.int64)]
    for index, grammar in enumerate(grammars):
        network = built[grammar]
        nodes[:, index, : len(network.nodes)] = np.transpose(network.nodes)
        listed.append(np.array([(index, *arc) for arc in network.arcs]))
    states, words, opens, starts = torch.from_numpy(nodes).to(device)
    arcs = torch.from_numpy(np.concatenate(listed).T).to(device)
    ends = arcs[2] == _OUTSIDE
    return Networks(states, words, opens.bool(), starts.bool(), arcs[:, ~ends], arcs[:, ends])


class _NetworkBuilder:
    """One network: an optional silence, then each slot's words and another optional silence."""

    def __init__(self, lexicon: Lexicon, grammar: Grammar) -> None:
        if not grammar.slots and not lexicon.silence:
            raise ValueError("a transcript has no words, and the lexicon has no silence")
        self.lexicon = lexicon
        self.nodes: list[tuple[int, int, bool, bool]] = []  # state, word, opens, starts
        self.arcs: list[tuple[int, int, int]] = []  # source, target, move
        leaving = lead_in = self._add_silence([], starts=True)
        openers: list[int] = []
        for position, slot in enumerate(grammar.slots):
            entries, exits = self._add([lexicon.index(word) for word in slot], starts=position == 0)
            self._join(leaving, entries)
            leaving, openers = exits + self._add_silence(exits), openers or entries
        self._join(leaving, [_OUTSIDE])
        if grammar.repeat:
            self._join(leaving, openers)
            self._join(lead_in, [_OUTSIDE])

    def _add(self, words: list[int], starts: bool) -> tuple[list[int], list[tuple[int, int]]]:
        """Returns the words' first nodes, and the (node, move) pairs that leave them."""
        entries, exits, moves = [], [], self.lexicon.jump + 1
        for word in words:
            span = self.lexicon.span(word)
            entries.append(len(self.nodes))
            for node, state in enumerate(span, len(self.nodes)):
                self.nodes.append(
                    (state, word, state == span.start, starts and state == span.start)
                )
                for step in range(moves):
                    if state + step < span.stop:
                        self.arcs.append((node, node + step, state * moves + step))
                    elif state + step == span.stop:
                        exits.append((node, state * moves + step))
        return entries, exits

    def _add_silence(
        self, after: list[tuple[int, int]], starts: bool = False
    ) -> list[tuple[int, int]]:
        entries, exits = self._add([SILENCE] if self.lexicon.silence else [], starts)
        self._join(after, entries)
        return exits

    def _join(self, exits: list[tuple[int, int]], entries: list[int]) -> None:
        self.arcs += [(node, entry, move) for node, move in exits for entry in entries]
