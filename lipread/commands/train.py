"""`lipread train`: Hydra's command line."""

import atexit
import gc
import os
import re
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from lipread.commands.sweep import config_dirs, record
from lipread.errors import InputError, one_line

_PATH_KEY = re.compile(r"\+*(\w+\.)*(root|\w+_dir|lip_model|recordings)")
_HYDRAS_OWN = re.compile(r"""null$|['"]|choice\(|.*(\\|\$\{|,['"])""")


def main(arguments: list[str]) -> None:
    overrides = [argument for argument in arguments if argument not in ("-m", "--multirun")]
    sweeping = overrides != arguments
    # Hydra reads sys.argv, with the overrides on one side of --multirun. It prints errors in its
    # own way unless it is told to raise them.
    sys.argv[1:] = [*(_as_typed(text, sweeping) for text in overrides), *["--multirun"] * sweeping]
    os.environ["HYDRA_FULL_ERROR"] = "1"
    try:
        _job()
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(_in_one_line(error)) from None
    except RuntimeError as error:  # how both launchers tell of a killed job, or of no cluster
        if not sweeping:
            raise
        raise InputError(
            f"the launcher gave up ({one_line(error)}); "
            "the same command trains only the folds that are left"
        ) from None


@hydra.main("pkg://lipread.configs", "train", version_base="1.3")
def _job(config: DictConfig) -> None:
    if HydraConfig.get().mode == RunMode.MULTIRUN:
        return record(lambda: _train(config, quiet=True))
    try:
        _train(config, quiet=False)
    except (InputError, OSError) as error:  # past Hydra, which would print a line of its own first
        sys.exit(f"error: {one_line(error)}")
    atexit.register(gc.freeze)  # or Python would collect Numba's objects one by one as it ends


def _train(config: DictConfig, quiet: bool) -> Path:
    # These come after the help, which need not wait for torch.
    with _long_lived():
        from lipread.common.targets import allowing, module_of, path_of, targets_in
        from lipread.experiment.jobs import run_job
        from lipread.reports.files import results_of
        from lipread.reports.text import look_alikes, summary

    targets = targets_in(OmegaConf.to_container(config))
    with allowing(path_of(target, config_dirs()) or module_of(target) for target in targets):
        run, finished = run_job(config)
        if finished:
            metrics, flags = results_of(run), _allow_flags(run.settings)
    if finished and not quiet:
        print(*summary(metrics), *look_alikes(metrics), f"The run is in {run.folder}", sep="\n")
        predict = ["lipread", "predict", str(run.model), "CLIP", *flags]
        print("To read new clips:", shlex.join(predict))
    return run.folder


@contextmanager
def _long_lived() -> Iterator[None]:
    """Spare the garbage collector its passes over the objects made meanwhile, such as torch's."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _allow_flags(settings: Mapping[str, Any]) -> list[str]:
    """The least that the model needs: your own files, and single names from libraries."""
    from lipread.common.targets import needs_allowing, path_of, resolve_target, targets_in

    needed = [
        str(path_of(target, config_dirs()) or target)
        for target in targets_in([settings["features"], settings["model"]])
        if needs_allowing(resolve_target(target))
    ]
    return [word for code in dict.fromkeys(needed) for word in ("--allow", code)]


def _as_typed(argument: str, sweeping: bool) -> str:
    """Quote a bare path, which Hydra's grammar would reject, or take for a number.

    >>> _as_typed("data.root=2027_01_02,~/José (1)", sweeping=True)
    "data.root='2027_01_02','~/José (1)'"
    """
    key, _, value = argument.partition("=")
    if not (value and _PATH_KEY.fullmatch(key)) or _HYDRAS_OWN.match(value):
        return argument
    paths = value.split(",") if sweeping else [value]
    return f"{key}=" + ",".join("'{}'".format(path.replace("'", "\\'")) for path in paths)


def _in_one_line(error: Exception) -> str:
    text = " ".join(str(error).split("Config search path")[0].split("See https")[0].split())
    if override := getattr(error, "override", None):
        return f"cannot parse {override}; quote such a value twice, as in \"key='a (b)'\""
    return text
