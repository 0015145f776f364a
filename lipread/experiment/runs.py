"""A run's folder. Every file in it appears whole, so a run can stop anywhere and be resumed."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from lipread.common.settings import digest_of, flattened
from lipread.common.storage import check_format, read_json, write_bytes, write_json
from lipread.common.terminal import note
from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.experiment.protocols import Fold
from lipread.recognisers import words_in

RUN_FORMAT = 3
_OWN = "metrics.json", "predictions.csv", "config.yaml", "folds"
_PICTURES = "confusion*.png", "report*.html"
_LIBRARIES = "diffnet", "torch", "numba", "numpy", "av", "hydra-core"


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: Mapping[str, Any]  # data, features, model, protocol and seed
    clips: Sequence[Clip]
    folds: Sequence[Fold]
    format: int = RUN_FORMAT
    replaces: "Run | None" = None  # the run in the folder that `begin` may set aside

    @classmethod
    def open(cls, folder: Path) -> "Run":
        path = folder / "run.json"
        if not path.is_file():
            raise InputError(f"{folder}: not a run's folder, for it has no run.json")
        content = read_json(path)
        try:
            check_format(path, "run", content["format"], RUN_FORMAT)
            clips = [Clip(**_with_paths_as(Path, clip)) for clip in content["clips"]]
            folds = [Fold(**fold) for fold in content["folds"]]
            return cls(folder, content["settings"], clips, folds, content["format"])
        except (KeyError, TypeError):
            raise InputError(f"{path}: the file is damaged") from None

    def check_free(self) -> "Run | None":
        """The folder may hold this very run, or the one that it replaces, but nothing else."""
        held, fault = None, None
        if (self.folder / "run.json").exists():
            held = Run.open(self.folder)
            fault = None if held == self.replaces else self._difference(held)
        else:
            names = self.model.name, *_OWN
            fault = next((f"{n} but no run" for n in names if (self.folder / n).exists()), None)
        if fault:
            raise InputError(f"{self.folder}: it holds {fault}; choose another run_dir")
        return held

    def begin(self) -> None:
        """Claim the folder, or record where the clips have moved to."""
        held = self.check_free()
        if held and held == self.replaces:
            held._set_aside()
        elif held and held.clips == self.clips and (self.folder / "config.yaml").exists():
            return
        clips = [_with_paths_as(str, asdict(clip)) for clip in self.clips]
        folds = [fold._asdict() for fold in self.folds]
        config = yaml.safe_dump(dict(self.settings), sort_keys=False, allow_unicode=True)
        content = {"format": self.format, "settings": self.settings, "folds": folds, "clips": clips}
        write_json(self.folder / "run.json", content)
        write_bytes(self.folder / "config.yaml", config.encode())

    def give_up(self) -> None:
        """Free the folder for other settings, unless something has been trained in it."""
        if not ((self.folder / "folds").exists() or self.model.exists()):
            for name in "config.yaml", "run.json":
                (self.folder / name).unlink(missing_ok=True)

    def words_in(self, label: str) -> list[str]:
        return words_in(self.settings["model"], label)

    def vocabulary(self, clips: Sequence[Clip]) -> set[str]:
        return {word for label in {clip.label for clip in clips} for word in self.words_in(label)}

    @property
    def model(self) -> Path:
        """The file of the model for use."""
        return self.folder / "model.safetensors"

    @property
    def metrics_file(self) -> Path:
        """Written last of all, and removed before any fold is trained."""
        return self.folder / "metrics.json"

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

    def _difference(self, held: "Run") -> str | None:
        ours, theirs = flattened(identity(self.settings)), flattened(identity(held.settings))
        for key in theirs | ours:
            if (now := ours.get(key)) != (then := theirs.get(key)):
                if now and then and key.startswith("code."):
                    return f"a run of {key.removeprefix('code.')} from before its file was edited"
                return f"a run with other settings, {key}={then} and not {now}"
        same = corpus_digest(self.clips) == corpus_digest(held.clips)
        return None if same else "a run on other data"

    def _set_aside(self) -> None:
        """Its model stays in use until the next is written. Cut short, this can be done again."""
        if not (self.folder / "folds").exists():
            return
        begun = datetime.fromtimestamp((self.folder / "run.json").stat().st_mtime)
        place = self.folder / "earlier" / f"{begun:%Y-%m-%d-%H%M%S-%f}"
        for name in "run.json", self.model.name:
            if (self.folder / name).exists():
                write_bytes(place / name, (self.folder / name).read_bytes())
        for pattern in *_PICTURES, *_OWN:
            for path in self.folder.glob(pattern):
                path.replace(place / path.name)
        note(f"The clips have changed, so it trains again. The last run is kept in {place}")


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
