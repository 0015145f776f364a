"""Which sentences may be read."""

from collections.abc import Sequence
from operator import contains

import torch
from torch import Tensor, nn

import hmm
from lipread.errors import InputError


class Grammar(nn.Module):
    """`setting` is "loop", a list of slots, or "auto": slots if the transcripts show them."""

    slots: Tensor

    def __init__(self, setting: str | Sequence[str | Sequence[str]], words: list[str]) -> None:
        super().__init__()
        self.words, self.learns = words, setting == "auto"
        self.given = None if setting in ("auto", "loop") else _given(setting, words)
        self.slots = nn.Buffer(torch.full((len(words),), -1))  # each word's, if they were learned

    def fit(self, transcripts: Sequence[list[str]]) -> None:
        """There are slots if all the transcripts are equally long and no word changes place."""
        for said in transcripts:
            if self.given and not _allows(self.given, said):
                raise InputError(f"model.grammar does not allow the transcript {' '.join(said)!r}")
        placed = {(word, place) for said in transcripts for place, word in enumerate(said)}
        places = dict(placed)
        if self.learns and len(places) == len(placed) and len({*map(len, transcripts)}) == 1:
            self.slots.copy_(torch.tensor([places.get(word, -1) for word in self.words]))

    def forward(self) -> hmm.Grammar:
        places = self.slots.tolist()
        if max(places) < 0:
            return self.given or hmm.word_loop(self.words)
        return hmm.slot_grammar(
            [word for word, place in zip(self.words, places, strict=True) if place == slot]
            for slot in range(max(places) + 1)
        )


def _allows(grammar: hmm.Grammar, said: list[str]) -> bool:
    return len(said) == len(grammar.slots) and all(map(contains, grammar.slots, said))


def _given(setting: object, words: list[str]) -> hmm.Grammar:
    """A word that no training sentence has cannot be read, and is left out."""
    if not isinstance(setting, list):
        raise ValueError(f"grammar must be auto, loop or a list of slots, not {setting}")
    slots = [[*map(str, slot)] if isinstance(slot, list) else str(slot).split() for slot in setting]
    if stray := set(words).difference(*slots):
        raise ValueError(f"no slot of the grammar has the word {min(stray)!r}")
    for slot in slots:
        if not set(slot) & set(words):
            raise ValueError(f"no transcript has any word of the slot {' '.join(slot)!r}")
    return hmm.slot_grammar([word for word in slot if word in words] for slot in slots)
