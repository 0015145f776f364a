"""Clips' measurements on disk, so that they are made once and need not all fit in memory."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lipread.common.settings import digest_of
from lipread.common.storage import read_tensors, write_tensors
from lipread.common.targets import code_digest
from lipread.common.terminal import shown
from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.features.base import Features
from lipread.features.batches import ClipBatch, merged
from lipread.features.measuring import Take, measured
from lipread.segments import Span

_VERSION = 1  # raise it when any source or `measure` comes to give other numbers
_MEMORY = 1 << 29  # bytes of takes that are also kept in memory
_MOST_NAMED = 20


class FeatureCache:
    """Keyed by a clip's content and the features' recipe, never by a name.

    With no `folder` it has only its memory. Beyond `gigabytes`, `fill` deletes the entries that
    were used longest ago, but none of its own clips'.
    """

    def __init__(self, folder: Path | None = None, gigabytes: float = 10) -> None:
        self.folder, self.limit = folder, gigabytes * 1e9
        self.memory: dict[str, Take] = {}
        self.held = 0

    def takes(self, features: Features, clips: Iterable[Clip]) -> Iterator[Take]:
        """Labelled, and measured if need be."""
        recipe = _recipe(features)
        for clip in clips:
            features.check(clip)
            if (take := self._stored(key := _key(recipe, clip))) is None:
                self._store(key, take := Take.of(features, *features.source.take(clip)))
            views = len(take.batch.x)
            batch = replace(
                take.batch, labels=[clip.label] * views, speakers=[clip.speaker] * views
            )
            yield take._replace(batch=batch)

    def batches(self, features: Features, clips: Iterable[Clip]) -> Iterator[ClipBatch]:
        return merged(take.batch for take in self.takes(features, clips))

    def fill(self, features: Features, clips: Sequence[Clip], width: int | None = None) -> None:
        """Measure what is missing, and name every clip that is unreadable or of another width."""
        recipe, widths, missing = _recipe(features), {}, []
        for clip in clips:
            features.check(clip)
            if take := self._stored(_key(recipe, clip)):
                widths[clip] = take.batch.x.shape[2]
            else:
                missing.append(clip)
        faults = []
        for clip, found in shown(measured(features, missing), "Reading", len(missing)):
            if isinstance(found, str):
                faults.append(found)
            else:
                self._store(_key(recipe, clip), found)
                widths[clip] = found.batch.x.shape[2]
        width = width or next((widths[clip] for clip in clips if clip in widths), None)
        faults += [
            f"{c.path}: {w} features a frame, not {width}" for c, w in widths.items() if w != width
        ]
        if missing:
            self._prune({_key(recipe, clip) for clip in clips})
        if faults:
            more = len(faults) - _MOST_NAMED
            raise InputError("; ".join(faults[:_MOST_NAMED]) + f"; and {more} more" * (more > 0))

    def scratch(self) -> Path | None:
        """A folder for large temporary files, for the system's own may be in memory."""
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)
        return self.folder

    def _path(self, key: str) -> Path | None:
        """A clip with added noise is one of many, and is kept only in memory."""
        if self.folder is None or "+" in key:
            return None
        return self.folder / f"features/{key}.safetensors"

    def _stored(self, key: str) -> Take | None:
        if key in self.memory or not (path := self._path(key)):
            return self.memory.get(key)
        try:
            tensors, facts = read_tensors(path, "take", 1)
        except (InputError, OSError):  # missing or damaged
            return None
        with suppress(OSError):  # a shared cache may be read-only
            os.utime(path)
        spans = [Span(*span) for span in facts["spans"]]
        signature = tensors.pop("signature")
        take = Take(ClipBatch.from_tensors(tensors), signature, tuple(facts["bounds"]), spans)
        self._remember(key, take)
        return take

    def _store(self, key: str, take: Take) -> None:
        self._remember(key, take)
        if path := self._path(key):
            tensors = take.batch.tensors() | {"signature": take.signature}
            facts = {"bounds": take.bounds, "spans": take.spans}
            write_tensors(path, "take", 1, tensors, facts, sync=False)

    def _remember(self, key: str, take: Take) -> None:
        """The first takes stay: passes over a corpus would push out each one before its reuse."""
        size = sum(tensor.nbytes for tensor in take.batch.tensors().values())
        if self.held + size <= _MEMORY:
            self.memory[key], self.held = take, self.held + size

    def _prune(self, keys: set[str]) -> None:
        entries, spared = [], {*map(self._path, keys)}
        for path in self.folder.glob("features/*/*.safetensors") if self.folder else ():
            with suppress(FileNotFoundError):  # another job may be pruning too
                entries.append((path.stat(), path))
        excess = sum(status.st_size for status, _ in entries) - self.limit
        for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime):
            if excess > 0 and path not in spared:
                path.unlink(missing_ok=True)
                excess -= status.st_size


def _recipe(features: Features) -> str:
    kind, source = type(features), features.source
    return digest_of([_VERSION, kind.__name__, code_digest(kind), features.recipe, source.recipe])


def _key(recipe: str, clip: Clip) -> str:
    clip = clip if clip.digest else clip.identified()
    noise = f"+{digest_of(clip.noise.facts)}" if clip.noise else ""
    return f"{recipe}/{clip.digest}{clip.sound_digest}{noise}"
