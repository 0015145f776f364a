"""Words as chains of states, and the orders in which they may be said."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

SILENCE = -1  # in place of a word's index


class Lexicon:
    """Numbers the emission states: each word's in a row, in the order given, then silence's.

    A path enters a word at its first state. At each frame it stays, or moves on by up to `jump`
    states; moving just past the last state leaves the word.

    Args:
        states: for every word, or by word. It must exceed `jump`, and a word lasts at least
            states / jump frames.
        silence: the states of an optional silence before, between and after words; 0 for none.

    >>> Lexicon(["yes", "no"], states=6, silence=3).states
    15
    """

    def __init__(
        self,
        words: Iterable[str],
        states: int | Mapping[str, int] = 6,
        silence: int = 3,
        jump: int = 1,
    ) -> None:
        self.words, self.silence, self.jump = tuple(words), silence, jump
        self._indices = {word: index for index, word in enumerate(self.words)}
        if isinstance(words, str) or not self.words or len(self._indices) < len(self.words):
            raise ValueError("words must be a list of one or more different words")
        if jump < 1 or silence < 0:
            raise ValueError(f"jump must be at least 1 and silence 0, not {jump} and {silence}")
        sizes = [states if isinstance(states, int) else states.get(word, 0) for word in self.words]
        for word, size in zip(self.words, sizes, strict=True):
            if size <= jump:
                raise ValueError(f"{word!r} needs at least {jump + 1} states, but has {size}")
        ends = list(accumulate([*sizes, silence]))
        self._spans = [range(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        self.states = ends[-1]

    def index(self, word: str) -> int:
        if word not in self._indices:
            raise ValueError(f"{word!r} is not in the lexicon")
        return self._indices[word]

    def span(self, index: int) -> range:
        """The emission states of a word, or of `SILENCE`."""
        return self._spans[index]

    def moves(self) -> Tensor:
        """Ones, `(states, jump + 1)`, where a state may move on by 0, 1, … states."""
        left = torch.tensor([span.stop - state for span in self._spans for state in span])
        return (torch.arange(self.jump + 1) <= left[:, None]).to(torch.get_default_dtype())


class Grammar(NamedTuple):
    """One word from each slot in turn; with `repeat`, all of that any number of times, or none."""

    slots: tuple[tuple[str, ...], ...]
    repeat: bool = False


def word_loop(words: Iterable[str]) -> Grammar:
    """Any number of `words`, in any order."""
    return Grammar(slot_grammar([words]).slots, repeat=True)


def slot_grammar(slots: Iterable[Iterable[str]]) -> Grammar:
    """Exactly one word from each slot. A slot may also be a string of words with spaces between."""
    words = tuple(tuple(dict.fromkeys(words_of(slot))) for slot in slots)
    if isinstance(slots, str) or not words or not all(words):
        raise ValueError("a grammar needs a list of slots, with at least one word in each")
    return Grammar(words)


def words_of(text: Iterable[str]) -> Sequence[str]:
    return text.split() if isinstance(text, str) else list(text)
