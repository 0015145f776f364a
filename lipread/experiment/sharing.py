"""Batches that all the folds of a cross-validation train on, made once."""

from collections import defaultdict
from collections.abc import Sequence

import torch

from lipread.corpora import Clip
from lipread.experiment.protocols import Fold
from lipread.features import ClipBatch, FeatureCache, Features
from lipread.prediction.verifier import shuffled

_MOST_BYTES, _MOST_BATCHES = 1 << 29, 100  # each batch also keeps its covariance


def shared_batches(
    features: Features,
    clips: Sequence[Clip],
    folds: Sequence[Fold],
    cache: FeatureCache,
    device: torch.device,
) -> dict[int, list[ClipBatch]]:
    """Each fold's training batches, or none at all if they are too large or too few to share.

    A batch holds the test clips of one fold only, so every other fold can train on it as it is.
    """
    if len(folds) < 3:
        return {}
    tester = {place: number for number, fold in enumerate(folds) for place in fold.test}
    parts, size = defaultdict(list), 0
    batches: list[tuple[int | None, ClipBatch]] = []
    for place, clip in enumerate(clips):
        parts[tester.get(place)].append(clip)
    for number, part in parts.items():
        for batch in cache.batches(features, _by_length(features, shuffled(part), cache)):
            size += sum(tensor.nbytes for tensor in batch.tensors().values())
            if size > _MOST_BYTES or len(batches) == _MOST_BATCHES:
                return {}
            batches.append((number, batch.to(device)))
    # Folds that run side by side start from opposite ends, and so share the work of `once`.
    orders = batches, batches[::-1]
    return {
        fold: [batch for tester, batch in orders[fold % 2] if tester != fold]
        for fold in range(len(folds))
    }


def _by_length(features: Features, clips: list[Clip], cache: FeatureCache) -> list[Clip]:
    """So that little of a batch is padding."""
    frames = [take.batch.x.shape[1] for take in cache.takes(features, clips)]
    return [clips[place] for place in sorted(range(len(clips)), key=frames.__getitem__)]
