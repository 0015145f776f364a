"""Two runs on the same clips."""

from collections.abc import Sequence

import numpy as np

from lipread.common.word_alignment import errors_and_words
from lipread.errors import InputError
from lipread.experiment.predictions import Prediction
from lipread.reports.metrics import Metrics
from lipread.reports.statistics import margin, mcnemar, sign_flips


def compare(first: Sequence[Prediction], second: Sequence[Prediction]) -> Metrics:
    """The second's accuracy less the first's, with paired tests by clip and by speaker.

    That is the first's word error less the second's, which is how sentences are compared.
    """
    first, second = (sorted(side, key=_identity) for side in (first, second))
    if not first or list(map(_identity, first)) != list(map(_identity, second)):
        raise InputError("a paired test needs two runs that are tested on the same clips")
    (before, words), (after, second_words) = (
        np.array([errors_and_words(p.pairs) for p in side]).T for side in (first, second)
    )
    if (words != second_words).any():
        raise InputError("one run reads sentences word by word, and the other takes them whole")
    gains = before - after
    speakers = np.unique([p.clip.speaker for p in first], return_inverse=True)[1]
    by_speaker = np.bincount(speakers, gains).astype(int)

    half = max(margin(gains, words), margin(by_speaker, np.bincount(speakers, words)))
    difference, first_only, second_only = gains.sum() / words.sum(), sum(gains < 0), sum(gains > 0)
    most = max(1, abs(difference))
    return {
        "difference": float(difference),
        "interval": [float(np.clip(difference + side * half, -most, most)) for side in (-1, 1)],
        "only_first_right": int(first_only),
        "only_second_right": int(second_only),
        "p_value": mcnemar(first_only, second_only),
        "p_value_by_speaker": sign_flips(by_speaker.tolist()) if len(by_speaker) > 1 else None,
    }


def _identity(prediction: Prediction) -> tuple[str, str]:
    return prediction.clip.digest, prediction.clip.label
