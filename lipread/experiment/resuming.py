"""What a training command means for a folder that already holds a run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from omegaconf import DictConfig

from lipread.common.settings import flattened
from lipread.common.terminal import note
from lipread.experiment.defaults import framed, suited
from lipread.experiment.runs import RUN_FORMAT, Run, corpus_digest, identity


def continuing(run: Run, config: DictConfig, overrides: Sequence[str]) -> Run:
    """The run to resume, or to train in place of one whose folder of clips has changed.

    Failing both it is `run` itself, which `Run.check_free` will refuse.
    """
    if not (run.folder / "run.json").exists():
        return run
    held = Run.open(run.folder)
    unchanged = corpus_digest(held.clips) == corpus_digest(run.clips)
    # Jobs of single folds run side by side, and would set each other's work aside.
    if not (unchanged or (config.fold is None and _same_corpus(held, run))):
        return run
    # The defaults follow the corpus, so ask what this command would have meant for the old one.
    asked = run.settings if unchanged else framed(suited(config, held.clips), run.clips)
    if not _agrees(held, asked, config, overrides):
        return replace(run, settings=asked)
    if not unchanged:
        return replace(run, replaces=held)
    if held.format < RUN_FORMAT:
        note(
            f"An earlier version began this run. It keeps the settings in {held.folder}/config.yaml"
        )
    return replace(held, settings={**held.settings, "data": run.settings["data"]}, clips=run.clips)


def _same_corpus(held: Run, run: Run) -> bool:
    """Whether the clips are of `data=folders`, and most of the old ones are still among them."""
    then, now = ({clip.digest for clip in side.clips} for side in (held, run))
    return run.settings["data"]["name"] == "folders" and 2 * len(then & now) > len(then)


def _agrees(
    held: Run, asked: Mapping[str, Any], config: DictConfig, overrides: Sequence[str]
) -> bool:
    """Earlier versions had other defaults, so their runs need only have what the user chose."""
    ours, theirs = flattened(identity(asked)), flattened(identity(held.settings))
    if held.format == RUN_FORMAT:
        return ours == theirs
    chosen = {override.partition("=")[0].lstrip("+") for override in overrides}
    chosen |= {f"{g}.name" for g in ("features", "model") if config[g].get("name") != "auto"}
    keys = [key for key in ours if key in chosen or not key.startswith(("features.", "model."))]
    return all(ours[key] == theirs.get(key) for key in keys)
