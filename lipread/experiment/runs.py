"""A run's folder. Every file in it appears whole, so a run can stop anywhere and be resumed."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from lipread.common.settings import digest_of
from lipread.common.storage import check_format, read_json, write_bytes, write_json
from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.experiment.protocols import Fold
from lipread.recognisers import words_in

RUN_FORMAT = 1
_OWN_NAMES = ("config.yaml", "folds", "metrics.json", "model.safetensors", "predictions.csv")
_LIBRARIES = ("diffnet", "torch", "numba", "numpy", "av", "hydra-core")


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: Mapping[str, Any]  # data, features, model, protocol and seed
    clips: Sequence[Clip]
    folds: Sequence[Fold]

    @classmethod
    def open(cls, folder: Path) -> "Run":
        path = folder / "run.json"
        if not path.is_file():
            raise InputError(f"{folder}: not a run's folder, for it has no run.json")
        content = read_json(path)
        try:
            check_format(path, "run", content["format"], RUN_FORMAT)
            clips = [Clip(**_with_paths_as(Path, clip)) for clip in content["clips"]]
            return cls(folder, content["settings"], clips, [Fold(**f) for f in content["folds"]])
        except (KeyError, TypeError):
            raise InputError(f"{path}: the file is damaged") from None

    def check_free(self) -> None:
        """The folder may hold this very run already, but nothing that would be lost."""
        taken = [name for name in _OWN_NAMES if (self.folder / name).exists()]
        if (self.folder / "run.json").exists():
            self._check_same(Run.open(self.folder))
        elif taken:
            raise InputError(
                f"{self.folder}: it holds {taken[0]} but no run; choose another run_dir"
            )

    def begin(self) -> None:
        self.check_free()
        clips = [_with_paths_as(str, asdict(clip)) for clip in self.clips]
        folds = [fold._asdict() for fold in self.folds]
        content = {"format": RUN_FORMAT, "settings": self.settings, "folds": folds, "clips": clips}
        write_json(self.folder / "run.json", content)
        config = yaml.safe_dump(dict(self.settings), sort_keys=False, allow_unicode=True)
        write_bytes(self.folder / "config.yaml", config.encode())

    def give_up(self) -> None:
        """Free the folder for other settings, unless something has been trained in it."""
        if not (self.folder / "folds").exists():
            for name in "config.yaml", "run.json":
                (self.folder / name).unlink()

    def words_in(self, label: str) -> list[str]:
        return words_in(self.settings["model"], label)

    def vocabulary(self, clips: Sequence[Clip]) -> set[str]:
        return {word for label in {clip.label for clip in clips} for word in self.words_in(label)}

    @property
    def model(self) -> Path:
        """The file of the model for use."""
        return self.folder / "model.safetensors"

    def model_file(self, fold: int) -> Path:
        return self.folder / "folds" / f"{fold:02}" / "model.safetensors"

    def result_file(self, fold: int) -> Path:
        """Written last: a fold is done once it has this."""
        return self.model_file(fold).with_name("result.json")

    def unfinished(self) -> list[int]:
        return [
            fold
            for fold in range(len(self.folds))
            if not (self.result_file(fold).exists() and self.model_file(fold).exists())
        ]

    def check_finished(self) -> None:
        if left := self.unfinished():
            raise InputError(
                f"{self.folder}: {len(left)} of {len(self.folds)} folds are not trained yet "
                f"(fold={left[0]} is the first); give the training command again to resume"
            )

    def _check_same(self, other: "Run") -> None:
        ours, theirs = _flat(identity(self.settings)), _flat(identity(other.settings))
        for key in theirs | ours:
            if ours.get(key) != theirs.get(key):
                raise InputError(
                    f"{self.folder}: it holds a run with other settings, {key}={theirs.get(key)} "
                    f"and not {ours.get(key)}; choose another run_dir"
                )
        if corpus_digest(self.clips) != corpus_digest(other.clips):
            raise InputError(f"{self.folder}: it holds a run on other data; choose another run_dir")


def holds(folder: Path, settings: Mapping[str, Any]) -> bool:
    """Whether there is a run of these very settings in the folder."""
    stored = (folder / "run.json").exists() and identity(Run.open(folder).settings)
    return stored == identity(settings)


def identity(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that decide a result. Where the data lies does not."""
    return {**settings, "data": {k: v for k, v in settings["data"].items() if k != "root"}}


def corpus_digest(clips: Sequence[Clip]) -> str:
    return digest_of([(c.digest + c.sound_digest, c.speaker, c.label, c.split) for c in clips])


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def _with_paths_as(kind: type, clip: dict[str, Any]) -> dict[str, Any]:
    paths = {name: kind(clip[name]) for name in ("path", "sound") if clip.get(name)}
    return clip | paths | {"frames": tuple(map(kind, clip["frames"]))}


def _flat(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
        )
    return flat
