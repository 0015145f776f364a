"""The features of the app's takes."""

import math
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import CancelledError
from pathlib import Path
from threading import Event

from lipread.corpora import Clip
from lipread.features import FeatureCache, Features, Take


class TakeCache(FeatureCache):
    """Fitting reads the takes again and again, so here it can be cancelled, or given less."""

    folder: Path
    cancelled: Event
    views = math.inf  # the most that it gives of each take

    def takes(self, features: Features, clips: Iterable[Clip]) -> Iterator[Take]:
        for take in super().takes(features, clips):
            self.check()
            chosen = take.batch.views < self.views
            yield take if chosen.all() else take._replace(batch=take.batch.rows(chosen))

    def check(self) -> None:
        if self.cancelled.is_set():
            raise CancelledError

    def keep_only(self, digests: Collection[str]) -> None:
        """Features show the mouth, so their files must not outlast their takes."""
        for path in self.folder.rglob("*.safetensors"):
            if path.stem not in digests:
                path.unlink()
