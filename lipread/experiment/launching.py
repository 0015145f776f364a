"""Sweeps under any of Hydra's launchers: every job runs, and then all are reported together."""

import shlex
import sys
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from hydra._internal.hydra import Hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf.errors import OmegaConfBaseException

from lipread.errors import InputError, one_line


class Failure(NamedTuple):
    cause: str
    command: str  # runs that job alone, into the same folder


def attempted(job: Callable[[], Path]) -> Path | Failure:
    """A sweep's job returns its failure, for Hydra would tell only of the first that is raised."""
    hydra = HydraConfig.get()
    try:
        return job()
    except Exception as error:
        refused = isinstance(error, InputError | OSError)
        if hydra.mode != RunMode.MULTIRUN:
            if refused:  # past Hydra, which would print a line of its own first
                sys.exit(f"error: {one_line(error)}")
            raise
        if not refused:
            traceback.print_exc()  # a fault of the program, for the job's log
        command = shlex.join(["lipread", "train", *hydra.overrides.task, "--multirun"])
        return Failure(one_line(error), command)


def reporting() -> AbstractContextManager[Any]:
    """Report a sweep where it was launched. `hydra.main` and callbacks drop the jobs' results."""
    multirun = Hydra.multirun

    def reported(*arguments: Any, **options: Any) -> None:
        try:
            batches = multirun(*arguments, **options)
        except (HydraException, OmegaConfBaseException):
            raise
        except RuntimeError as error:  # how both launchers tell of a killed job, or of no cluster
            raise InputError(
                f"the launcher gave up ({one_line(error)}); "
                "the same command trains only the folds that are left"
            ) from None
        _report([job.return_value for job in chain.from_iterable(batches)])

    return patch.object(Hydra, "multirun", reported)


def _report(outcomes: list[Path | Failure]) -> None:
    from lipread.common.terminal import note
    from lipread.experiment.sweeps import sweep_lines, sweep_rows

    if folders := list(dict.fromkeys(o for o in outcomes if isinstance(o, Path))):
        print(*sweep_lines(sweep_rows(folders)), f"The runs are in {folders[0].parent}", sep="\n")
    if failures := [outcome for outcome in outcomes if isinstance(outcome, Failure)]:
        for failure in failures:
            note(f"failed: {failure.cause}; to run it again: {failure.command}")
        raise InputError(f"{len(failures)} of {len(outcomes)} jobs failed")
