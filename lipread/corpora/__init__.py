"""Corpora as lists of clips."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lipread.corpora import demo, folders, manifest, public, spoken
from lipread.corpora.checks import checked
from lipread.corpora.clip import Clip
from lipread.errors import InputError

__all__ = ["Clip", "checked", "load_corpus"]

_LOADERS = {
    "manifest": manifest.read_manifest,
    "folders": folders.read_folders,
    "avletters": public.read_avletters,
    "miracl": public.read_miracl,
    "tulips1": public.read_tulips1,
    "grid": spoken.read_grid,
    "fsdd": spoken.read_fsdd,
}


def load_corpus(settings: Mapping[str, Any], cache: Path) -> list[Clip]:
    """The checked clips of a `data` configuration."""
    name, given = settings["name"], settings.get("root")
    if name == "demo":
        if given is not None:
            raise InputError(f"say what {given} is, as with data=folders or data=manifest")
        return checked(demo.render_corpus(cache, settings["seed"]))
    if odd := settings.keys() - {"name", "root"}:
        raise InputError(f"data={name} has no setting {min(odd)}")
    root = Path(str(given)).expanduser()
    if not root.exists():
        raise InputError(f"{root}: no such file or folder")
    if root.is_dir() == (name == "manifest"):
        raise InputError(f"{root}: data={name} needs a {'CSV file' if root.is_dir() else 'folder'}")
    clips = _LOADERS[name](root.absolute())
    if not clips:
        raise InputError(f"{root}: found no clips laid out as data={name} expects")
    return checked(clips)
