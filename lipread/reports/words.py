"""Word error: wrong words, and those that a wrong segmentation adds or drops."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from lipread.common.word_alignment import Pair, errors_and_words
from lipread.reports.statistics import rate_interval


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
