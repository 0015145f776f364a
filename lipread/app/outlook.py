"""How well the phrases can be told apart, from takes that are held out in turn."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import Any, NamedTuple

from lipread.corpora import Clip
from lipread.features import FeatureCache
from lipread.prediction.calibration import Calibration
from lipread.prediction.fitting import fit_model
from lipread.prediction.model import Result

_FOLDS = 5
_ALIKE = 0.15  # the mean chance that takes of two phrases give to each other's
_MOST_PAIRS = 3


class Outlook(NamedTuple):
    accuracy: float | None  # None while some phrase has only one take
    alike: list[tuple[str, ...]]  # pairs of phrases, the most confused first
    missed: list[str]  # the takes that were not recognised
    calibration: Calibration


def cross_validated(
    settings: Mapping[str, Any], clips: Mapping[str, Clip], cache: FeatureCache
) -> Outlook:
    by_label = defaultdict(list)
    for take, clip in clips.items():
        by_label[clip.label].append(take)
    results: dict[str, Result] = {}
    for fold in range(_FOLDS):
        if held := [t for takes in by_label.values() if takes[1:] for t in takes[fold::_FOLDS]]:
            model = fit_model(settings, [clips[take] for take in clips if take not in held], cache)
            results |= zip(held, model.evaluate([clips[take] for take in held], cache), strict=True)

    margins = [(clips[take].label, result.margins) for take, result in results.items()]
    calibration, counts = Calibration.fit(margins), Counter(label for label, _ in margins)
    confusion = defaultdict[tuple[str, ...], float](float)
    for label, own in margins:
        for other, chance in calibration.chances(own).items():
            if other != label:
                confusion[tuple(sorted([label, other]))] += chance / (counts[label] + counts[other])
    pairs = sorted(confusion, key=lambda pair: -confusion[pair])[:_MOST_PAIRS]
    missed = [take for take, result in results.items() if result.answer.label != clips[take].label]
    return Outlook(
        fmean(take not in missed for take in clips) if len(results) == len(clips) else None,
        [pair for pair in pairs if confusion[pair] > _ALIKE],
        missed,
        calibration,
    )
