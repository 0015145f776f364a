"""Two runs on the same clips."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from lipread.errors import InputError
from lipread.reports.metrics import Metrics, Prediction
from lipread.reports.statistics import margin, mcnemar, sign_flips


def compare(first: Sequence[Prediction], second: Sequence[Prediction]) -> Metrics:
    """The second's accuracy less the first's, with paired tests by clip and by speaker."""
    first, second = (sorted(side, key=_identity) for side in (first, second))
    if not first or list(map(_identity, first)) != list(map(_identity, second)):
        raise InputError("a paired test needs two runs that are tested on the same clips")
    gains = np.array([b.right - a.right for a, b in zip(first, second, strict=True)])
    clips = Counter(prediction.clip.speaker for prediction in first)
    by_speaker = dict.fromkeys(clips, 0)
    for prediction, gain in zip(first, gains.tolist(), strict=True):
        by_speaker[prediction.clip.speaker] += gain

    half = max(
        margin(gains, np.ones(len(gains))),
        margin(np.array([*by_speaker.values()]), np.array([*clips.values()])),
    )
    difference, first_only, second_only = float(gains.mean()), sum(gains < 0), sum(gains > 0)
    return {
        "difference": difference,
        "interval": [max(-1, difference - half), min(1, difference + half)],
        "only_first_right": int(first_only),
        "only_second_right": int(second_only),
        "p_value": mcnemar(first_only, second_only),
        "p_value_by_speaker": sign_flips([*by_speaker.values()]) if len(clips) > 1 else None,
    }


def _identity(prediction: Prediction) -> tuple[str, str]:
    return prediction.clip.digest, prediction.clip.label
