"""`lipread train`: Hydra's command line."""

import os
import sys
from pathlib import Path
from unittest.mock import patch

import hydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from lipread.common.places import RUNS
from lipread.errors import InputError
from lipread.experiment.launching import Failure, attempted, reporting


def main(arguments: list[str]) -> None:
    OmegaConf.register_new_resolver(
        "lipread_sweep_dir", lambda folder: str(RUNS if folder is None else folder), replace=True
    )
    # Hydra takes overrides on one side of this flag only.
    arguments = sorted(arguments, key=lambda argument: argument in ("-m", "--multirun"))
    # Hydra reads sys.argv, and prints errors in its own way unless it is told to raise them.
    with patch("sys.argv", [sys.argv[0], *arguments]), patch.dict(os.environ, HYDRA_FULL_ERROR="1"):
        try:
            with reporting():
                _job()
        except (HydraException, OmegaConfBaseException) as error:
            raise InputError(_in_one_line(error)) from None


@hydra.main("pkg://lipread.configs", "train", version_base="1.3")
def _job(config: DictConfig) -> Path | Failure:
    from lipread.experiment.jobs import run_job  # after the help, which need not wait for torch

    return attempted(lambda: run_job(config))


def _in_one_line(error: Exception) -> str:
    text = " ".join(str(error).split("Config search path")[0].split("See https")[0].split())
    if override := getattr(error, "override", None):
        return f"cannot parse {override}; quote a path twice, as in \"data.root='my clips (1)'\""
    return text
