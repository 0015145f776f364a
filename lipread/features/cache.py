"""Measurements on disk, so that they are made once and never all held in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save

from lipread.common.settings import digest_of
from lipread.common.storage import replacing
from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.features.base import Features
from lipread.features.batches import ClipBatch, merged

_BATCH_NUMBERS = 1 << 22


class FeatureCache:
    """Keyed by a clip's content and the features' recipe, never by a name."""

    def __init__(self, features: Features, folder: Path | None) -> None:
        self.features = features
        self.folder = folder and folder / "features" / digest_of(features.recipe)
        self.beside = FeatureCache(features.beside, folder) if features.beside else None

    def measure(self, clip: Clip) -> ClipBatch:
        # The sound is first because it is quick, and a clip that has none is refused.
        sound = self.beside.measure(clip) if self.beside else None
        return replace(self._own(clip), sound=sound)

    def _own(self, clip: Clip) -> ClipBatch:
        hears = self.features.kind == "sound"
        self.features.check(clip)
        if self.folder is None or (hears and clip.noise):
            return self.features.measure(clip)
        path = self.folder / f"{clip.digest}{clip.sound_digest * hears}.safetensors"
        try:
            return ClipBatch(**load_file(path), labels=(), sound=None, speakers=())
        except (FileNotFoundError, SafetensorError):
            batch = self.features.measure(clip)
        with replacing(path) as draft:
            draft.write_bytes(save({k: v.contiguous() for k, v in batch.tensors().items()}))
        return batch

    def batches(self, clips: Iterable[Clip], width: int | None = None) -> Iterator[ClipBatch]:
        """The clips' views, in order and labelled. All must be equally wide."""

        def labelled(clip: Clip) -> ClipBatch:
            nonlocal width
            batch = self.measure(clip)
            width = width or batch.x.shape[2]
            if batch.x.shape[2] != width:
                raise InputError(f"{clip.path}: {batch.x.shape[2]} features a frame, not {width}")
            views = len(batch.x)
            return replace(batch, labels=[clip.label] * views, speakers=[clip.speaker] * views)

        return merged(map(labelled, clips), _BATCH_NUMBERS)
