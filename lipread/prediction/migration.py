"""Models of format 1, as the present format has them."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from torch import Tensor

from lipread.features import ClipBatch, Features
from lipread.prediction.pipeline import Pipeline, Reading
from lipread.prediction.timing import Timing
from lipread.recognisers import Recogniser, Scores, best

_RENAMED = {
    "recogniser.habits.": "recogniser.speaker_mixture.",
    "recogniser.swell.": "recogniser.variance.",
    ".practised": ".noise_digests",
}
_STEEP = 25  # log-odds for each unit of familiarity: format 1 accepted or rejected outright


def migrated_tensors(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    def renamed(name: str) -> str:
        return next((name.replace(*pair) for pair in _RENAMED.items() if pair[0] in name), name)

    return {renamed(name): tensor for name, tensor in tensors.items()}


def migrated_facts(facts: Mapping[str, Any]) -> dict[str, Any]:
    calibration = dict(facts.get("calibration", {}))
    threshold = calibration.pop("threshold", -1.0)
    pipelines = [_pipeline_facts(own, threshold) for own in (facts, *facts.get("others", []))]
    return {"pipelines": pipelines, "calibration": calibration}


def _pipeline_facts(old: Mapping[str, Any], threshold: float) -> dict[str, Any]:
    facts = {key: old[key] for key in ("features", "model", "curve", "measured", "words", "width")}
    if facts["features"]["name"] == "appearance":
        facts["features"] = facts["features"] | {"seed_from": "file"}
    if not (norms := old["norms"]):
        return facts | {"lead": 1.0, "timing": Timing()._asdict()}
    # It kept no record of pauses, and joined any that left a phrase about as long as the longest.
    timing = Timing(longest=old["longest"], pause=old["longest"] / 4, peak=2.5, unusual=0.2)
    lead = abs(fmean(lead for _, lead in norms.values())) or 1.0
    familiarity = {"norms": norms, "threshold": threshold}
    return facts | {"lead": lead, "timing": timing._asdict(), "familiarity": familiarity}


class FamiliarityPipeline(Pipeline):
    """Format 1 kept no takes to verify by, but each word's usual score and lead, its `norms`.

    A clip is familiar if its best word scores as well as usual, and leads by as much.
    """

    def __init__(
        self, features: Features, recogniser: Recogniser, facts: Mapping[str, Any]
    ) -> None:
        super().__init__(features, recogniser, facts)
        self.verifier = None

    def verified(
        self, scores: list[Scores], measured: ClipBatch, signatures: list[Tensor]
    ) -> list[Reading]:
        return [Reading(own, self._known(own)) for own in scores]

    def _known(self, scores: Scores) -> float:
        stored, top = self.facts["familiarity"], max(scores.values())
        usual, lead = stored["norms"][best(scores)]
        excess = (top - usual + top - fmean(scores.values())) / max(lead, self.facts["lead"] / 2)
        return max(-50, min(_STEEP * (excess - stored["threshold"]), 50))
