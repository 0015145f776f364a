"""From one Hydra job to a run."""

import re
from pathlib import Path
from typing import Any, cast

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from lipread.common.devices import choose_device, keep_freed_memory
from lipread.common.places import RUNS, default_cache
from lipread.common.ranks import by_first, joined, launched, own_device
from lipread.common.settings import check_number, digest_of
from lipread.common.terminal import note
from lipread.corpora import Clip, load_corpus
from lipread.errors import InputError
from lipread.experiment.defaults import framed, suited
from lipread.experiment.protocols import make_folds
from lipread.experiment.resuming import continuing
from lipread.experiment.runs import Run, corpus_digest, identity
from lipread.experiment.training import train
from lipread.features import FeatureCache


def run_job(config: DictConfig) -> tuple[Run, bool]:
    """Train. Returns the run, and whether this process is the one to report it as finished."""
    if _sweeping() and launched():
        raise InputError("under torchrun, give one run at a time and no --multirun")
    if missing := OmegaConf.missing_keys(config):
        raise InputError(f"give {min(missing)}=PATH")
    check_number("seed", config.seed)
    check_number("cache_gb", config.cache_gb, whole=False, least=0)
    if config.fold is not None:
        check_number("fold", config.fold)
    keep_freed_memory()
    device = choose_device(own_device(config.device))
    cache = default_cache() if config.cache_dir is None else _path(config.cache_dir).absolute()
    with joined(device) as group:
        run = by_first(lambda: _planned(config, cache, device), group)
        return run, train(run, FeatureCache(cache, config.cache_gb), device, config.fold, group)


def _planned(config: DictConfig, cache: Path, device: torch.device) -> Run:
    data = cast(dict[str, Any], OmegaConf.to_container(config.data, resolve=True))
    clips = load_corpus(data, cache)
    settings = suited(config, clips)
    if data.get("root") is not None:
        settings["data"]["root"] = str(_path(data["root"]).absolute())
    folder = _folder(config.run_dir, settings, clips)
    run = Run(folder, framed(settings, clips), clips, make_folds(settings["protocol"], clips))
    run = continuing(run, config, HydraConfig.get().overrides.task)

    speakers, words = ({getattr(clip, key) for clip in clips} for key in ("speaker", "label"))
    note(f"{len(clips)} clips; speakers: {len(speakers)}; labels: {len(words)}; device: {device}")
    return run


def _folder(run_dir: str | None, settings: dict[str, Any], clips: list[Clip]) -> Path:
    """`run_dir` itself, or else a folder under it or under runs/ that the settings name.

    Jobs that differ only in their fold share a folder, and so make one run.
    """
    parent = RUNS if run_dir is None else _path(run_dir)
    if run_dir is not None and not _sweeping():
        return parent
    parts = settings["data"]["name"], settings["model"]["name"]
    words = "-".join(filter(None, [*parts, HydraConfig.get().job.override_dirname]))
    digest = digest_of([identity(settings), corpus_digest(clips)])
    return parent / f"{re.sub('[^A-Za-z0-9_.-]', '_', words)[:100]}-{digest[:6]}"


def _sweeping() -> bool:
    return HydraConfig.get().mode == RunMode.MULTIRUN


def _path(value: object) -> Path:
    return Path(str(value)).expanduser()
