"""Word error: wrong words, and those that a wrong segmentation adds or drops."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import jiwer
import numpy as np

from lipread.reports.statistics import rate_interval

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


def word_errors(clips: Sequence[tuple[str, Sequence[Pair]]]) -> dict[str, Any]:
    """The figures of some clips, each given as its speaker and its pairs."""
    by_speaker: dict[str, list[Pair]] = defaultdict(list)
    for speaker, pairs in clips:
        by_speaker[speaker] += pairs
    every = [pair for _, pairs in clips for pair in pairs]
    errors, words = errors_and_words(every)
    insertions, deletions = len(every) - words, sum(read is None for _, read in every)
    rate = interval = None
    if clips:
        # Errors come in bunches: by sentence, and by speaker. The wider interval allows for both.
        groupings = [pairs for _, pairs in clips], by_speaker.values()
        intervals = [rate_interval([*map(errors_and_words, groups)]) for groups in groupings]
        rate, interval = errors / words, max(intervals, key=np.ptp)
    return {
        "word_error_rate": rate,
        "word_error_interval": interval,
        "words": words,
        "substitutions": errors - insertions - deletions,
        "insertions": insertions,
        "deletions": deletions,
    }
