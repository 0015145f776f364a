"""Corpora as lists of clips."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lipread.common.settings import build
from lipread.common.targets import TARGET
from lipread.corpora import demo
from lipread.corpora.checks import checked
from lipread.corpora.clip import Clip
from lipread.errors import InputError

__all__ = ["Clip", "checked", "load_corpus"]

_LOADERS = {
    "manifest": "lipread.corpora.manifest:read_manifest",
    "folders": "lipread.corpora.folders:read_folders",
    "avletters": "lipread.corpora.public:read_avletters",
    "miracl": "lipread.corpora.public:read_miracl",
    "tulips1": "lipread.corpora.public:read_tulips1",
    "grid": "lipread.corpora.spoken:read_grid",
    "fsdd": "lipread.corpora.spoken:read_fsdd",
}


def load_corpus(settings: Mapping[str, Any], cache: Path) -> list[Clip]:
    """The checked clips of a `data` configuration.

    One with a `_target_` names a function that takes `root` and the rest, and yields `Clip`s.
    """
    name, given = settings.get(TARGET) or settings["name"], settings.get("root")
    if name == "demo":
        if given is not None:
            raise InputError(f"say what {given} is, as with data=folders or data=manifest")
        return checked(demo.render_corpus(cache, settings["seed"]))
    root = Path(str(given)).expanduser()
    if given is not None and not root.exists():
        raise InputError(f"{root}: no such file or folder")
    if name in _LOADERS and root.is_dir() == (name == "manifest"):
        raise InputError(f"{root}: data={name} needs a {'CSV file' if root.is_dir() else 'folder'}")
    options = {key: value for key, value in settings.items() if key != "root"}
    found = build("data", _LOADERS, options, *[root.absolute()] * (given is not None))
    clips = [*map(_plain, found)]
    if not clips:
        raise InputError(f"{given or name}: found no clips laid out as data={name} expects")
    return checked(clips)


def _plain(clip: Clip) -> Clip:
    """Whatever types a user's loader gave, as a run stores them."""
    if not isinstance(clip, Clip):
        raise InputError(f"a corpus must give lipread.corpora.Clip, not {type(clip).__name__}")
    path, speaker, label = Path(clip.path).absolute(), str(clip.speaker), str(clip.label)
    return replace(clip, path=path, speaker=speaker, label=label)
