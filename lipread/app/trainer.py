"""Keeps the model, and the page's list of phrases, in step with the takes."""

import math
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from threading import Event, Lock
from typing import Any, Self

from lipread.app.cache import TakeCache
from lipread.app.outlook import cross_validated
from lipread.app.takes import Takes
from lipread.corpora import Clip
from lipread.errors import InputError, one_line
from lipread.experiment.defaults import settings_for
from lipread.features import build_features
from lipread.prediction.fitting import fit_model
from lipread.prediction.model import Model
from lipread.prediction.model_file import NAME, read_model, write_model

REGION = "steadied"  # a camera shows a face
# Past a few takes, a first model learns from only some of their views, so that it comes soon.
_FEW, _QUICK_VIEWS = 30, 300


class Trainer:
    """Learns on a thread of its own. `model` and `library` are replaced, never changed."""

    def __init__(self, takes: Takes) -> None:
        self.takes, self.path = takes, takes.folder / NAME
        self.cache = TakeCache(takes.folder / ".cache")
        if self.path.exists() and not self.cache.folder.exists():
            raise InputError(f"{self.path}: the app would replace this model; move it away first")
        self.cache.folder.mkdir(exist_ok=True)
        self.thread, self.lock = ThreadPoolExecutor(1), Lock()
        self.cancelled = Event()  # of the latest update
        self.model: Model | None = None
        with suppress(InputError):  # missing or damaged, and soon made again
            self.model = read_model(self.path)
        self.library: dict[str, Any] = {}  # page/server.js gives its fields
        self.update()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancelled.set()
        self.thread.shutdown(cancel_futures=True)

    def update(self, delay: float = 0) -> None:
        """Abandon any earlier update, and start one. It fits only after `delay` seconds."""
        kept, deleted = self.takes.kept(), self.takes.deleted()
        with self.lock:
            self.cancelled.set()
            self.cancelled = cancelled = Event()
            self.library = {
                "phrases": _phrases(kept, {}),
                "deleted": _phrases(deleted, {}),
                "state": "learning",
                "ready": self.model is not None,
                "problem": None,
                "expected": None,
                "alike": [],
            }
        self.work = self.thread.submit(self._run, kept, delay, cancelled)

    def _run(self, kept: dict[str, Clip], delay: float, cancelled: Event) -> None:
        self.cache.cancelled = cancelled
        try:
            self.cache.check()
            self._learn(kept, delay)
        except Exception as error:  # the last model goes on listening
            self._show(state="done", problem=one_line(error))

    def _learn(self, kept: dict[str, Clip], delay: float) -> None:
        clips = {
            take: _identified(clip, clip.path.stat().st_ctime_ns) for take, clip in kept.items()
        }
        self.cache.keep_only({clip.digest for clip in clips.values()})
        settings, notes = _settings(), self._unusable(clips)
        usable = {take: clip for take, clip in clips.items() if take not in notes}
        if len({clip.label for clip in usable.values()}) < 2:
            self.model = None
            self.path.unlink(missing_ok=True)
            return self._show(state="done", ready=False, phrases=_phrases(kept, notes))
        self.cache.cancelled.wait(delay)
        for views in [math.ceil(_QUICK_VIEWS / len(usable))] * (len(usable) > _FEW) + [math.inf]:
            self.cache.views = views
            model = fit_model(settings, [*usable.values()], self.cache)
            model.calibration = (self.model or model).calibration  # until it has been tested
            write_model(self.path, model)
            with self.lock:
                self.cache.check()
                self.model = model
        self._show(state="testing", ready=True, phrases=_phrases(kept, notes))

        outlook = cross_validated(settings, usable, self.cache)
        model.calibration = outlook.calibration
        write_model(self.path, model)
        notes |= dict.fromkeys(outlook.missed, "I did not recognise this take in my own test.")
        phrases = _phrases(kept, notes)
        self._show(state="done", phrases=phrases, expected=outlook.accuracy, alike=outlook.alike)

    def _unusable(self, clips: dict[str, Clip]) -> dict[str, str]:
        """Measure the takes, and say why any cannot be used."""
        features, notes = build_features(_settings()["features"]), {}
        for take, clip in clips.items():
            try:
                next(self.cache.takes(features, [clip]))
            except InputError as error:
                notes[take] = f"This take is not used: {str(error).removeprefix(f'{clip.path}: ')}."
        return notes

    def _show(self, **news: object) -> None:
        with self.lock:
            if not self.cache.cancelled.is_set():
                self.library = self.library | news


@cache
def _settings() -> dict[str, Any]:
    """The defaults for one speaker's videos. Corrections add takes to some phrases, not to all."""
    return settings_for([Clip(Path("take.mov"))], [f"++features.region={REGION}", "few_takes=true"])


@lru_cache(maxsize=10_000)
def _identified(clip: Clip, changed: int) -> Clip:
    return clip.identified()


def _phrases(clips: dict[str, Clip], notes: Mapping[str, str]) -> list[dict[str, Any]]:
    takes = defaultdict(list)
    for take, clip in clips.items():
        takes[clip.label].append({"id": take, "note": notes.get(take)})
    return [{"name": name, "takes": takes[name]} for name in sorted(takes, key=str.casefold)]
