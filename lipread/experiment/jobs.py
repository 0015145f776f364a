"""From one Hydra job to a run."""

import re
import shlex
from collections import Counter
from importlib.resources import files
from pathlib import Path
from typing import Any, cast

import torch
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from lipread.common.devices import choose_device
from lipread.common.places import RUNS, default_cache
from lipread.common.ranks import by_first, joined, launched, own_device
from lipread.common.settings import check_number, digest_of
from lipread.common.terminal import note
from lipread.corpora import Clip, load_corpus
from lipread.errors import InputError
from lipread.experiment.protocols import make_folds
from lipread.experiment.runs import Run, corpus_digest, identity
from lipread.experiment.training import train
from lipread.prediction.model_file import NAME
from lipread.reports.text import look_alikes, summary

_SETTINGS = ("data", "features", "model", "protocol", "seed")
_UNNAMED = ("run_dir", "fold", "device", "cache_dir", "data", "data.root", "model")
_FEW_TAKES = 10


def run_job(config: DictConfig) -> Path:
    """Train, and return the run's folder. A sweep's job leaves the figures to the sweep."""
    sweeping = HydraConfig.get().mode == RunMode.MULTIRUN
    if sweeping and launched():
        raise InputError("under torchrun, give one run at a time and no --multirun")
    if missing := OmegaConf.missing_keys(config):
        raise InputError(f"give {min(missing)}=PATH")
    plain = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))
    check_number("seed", plain["seed"])
    if plain["fold"] is not None:
        check_number("fold", plain["fold"])
    device = choose_device(own_device(plain["device"]))
    cache = _path(plain["cache_dir"]) or default_cache()
    with joined(device) as group:
        run = by_first(lambda: _planned(plain, cache, device), group)
        metrics = train(run, cache, device, plain["fold"], group)
    if metrics and not sweeping:
        print(*summary(metrics), *look_alikes(metrics), f"The run is in {run.folder}", sep="\n")
        print(f"To read new clips: lipread predict {shlex.quote(str(run.folder / NAME))} CLIP")
    return run.folder


def _planned(plain: dict[str, Any], cache: Path, device: torch.device) -> Run:
    clips = load_corpus(plain["data"], cache)
    settings = {key: plain[key] for key in _SETTINGS}
    if settings["data"]["root"] is not None:
        settings["data"]["root"] = str(_path(settings["data"]["root"]))
    if settings["features"]["name"] == "auto":
        name = plain["auto_features"][clips[0].kind]
        defaults = yaml.safe_load((files("lipread.configs") / f"features/{name}.yaml").read_bytes())
        if len({clip.speaker for clip in clips}) == 1:
            defaults |= plain["one_speaker"].get(name, {})
        settings["features"] = defaults | settings["features"] | {"name": name}
        settings["model"] |= _for_few_takes(plain, clips)
    folder = _folder(plain["run_dir"], settings, clips)
    run = Run(folder, settings, clips, make_folds(settings["protocol"], clips))

    speakers, words = ({getattr(clip, key) for clip in clips} for key in ("speaker", "label"))
    note(f"{len(clips)} clips; speakers: {len(speakers)}; labels: {len(words)}; device: {device}")
    return run


def _for_few_takes(plain: dict[str, Any], clips: list[Clip]) -> dict[str, Any]:
    """The model's settings for a corpus that small, less those that the user gave."""
    if max(Counter(clip.label for clip in clips).values()) > _FEW_TAKES:
        return {}
    given = {text.split("=")[0].lstrip("+") for text in HydraConfig.get().overrides.task}
    changes = plain["few_takes"].get(plain["model"]["name"], {})
    return {key: value for key, value in changes.items() if f"model.{key}" not in given}


def _path(value: object) -> Path | None:
    """Hydra reads a folder called 2024 as a number."""
    return None if value is None else Path(str(value)).expanduser().absolute()


def _folder(run_dir: object, settings: dict[str, Any], clips: list[Clip]) -> Path:
    """`run_dir` itself, or for a sweep's job a folder under it that the settings name.

    Jobs that differ only in their fold share a folder, and so make one run.
    """
    hydra = HydraConfig.get()
    parent = RUNS if run_dir is None else Path(str(run_dir)).expanduser()
    if run_dir is not None and hydra.mode != RunMode.MULTIRUN:
        return parent
    choices = [text for text in hydra.overrides.task if text.split("=")[0] not in _UNNAMED]
    words = "-".join([settings["data"]["name"], settings["model"]["name"], *choices])
    digest = digest_of([identity(settings), corpus_digest(clips)])
    return parent / f"{re.sub('[^A-Za-z0-9_.-]', '_', words)[:100]}-{digest[:6]}"
