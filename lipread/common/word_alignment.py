"""The words said, paired with the words read."""

from collections.abc import Sequence
from itertools import zip_longest

import jiwer

Pair = tuple[str | None, str | None]  # a word said and the word read; None where one is lacking


def aligned(said: Sequence[str], read: Sequence[str]) -> list[Pair]:
    """The pairing with the fewest errors."""
    # jiwer splits text at spaces, which a phrase may hold, so it is given a number for each word.
    numbers = {word: str(number) for number, word in enumerate([*said, *read])}
    reference, hypothesis = (" ".join(numbers[word] for word in words) for words in (said, read))
    return [
        pair
        for chunk in jiwer.process_words(reference, hypothesis).alignments[0]
        for pair in zip_longest(
            said[chunk.ref_start_idx : chunk.ref_end_idx],
            read[chunk.hyp_start_idx : chunk.hyp_end_idx],
        )
    ]


def errors_and_words(pairs: Sequence[Pair]) -> tuple[int, int]:
    return sum(said != read for said, read in pairs), sum(said is not None for said, _ in pairs)
