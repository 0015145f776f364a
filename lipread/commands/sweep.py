"""Sweeps under any of Hydra's launchers: every job runs, and then all are reported together.

Hydra hands the jobs' results to no callback, and tells only of the first failure that is raised.
So each job leaves its outcome in `hydra.sweep.subdir`, which the jobs of one sweep share.
"""

import json
import shlex
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from lipread.errors import InputError, one_line


def config_dirs() -> list[Path]:
    """The running job's `--config-dir`, if it has one."""
    sources = HydraConfig.get().runtime.config_sources
    return [Path(source.path) for source in sources if source.provider == "command-line"]


def record(job: Callable[[], Path]) -> None:
    """Run a sweep's job, and note its run's folder, or why it failed and how to run it alone."""
    hydra = HydraConfig.get()
    try:
        outcome = {"run": str(job())}
    except Exception as error:
        if not isinstance(error, InputError | OSError):
            traceback.print_exc()  # a fault of the program, for the job's log
        flags = [f"--config-dir={folder}" for folder in config_dirs()]
        command = shlex.join(["lipread", "train", *hydra.overrides.task, *flags, "--multirun"])
        outcome = {"failure": f"failed: {one_line(error)}; to run it again: {command}"}
    Path(hydra.runtime.output_dir, f"{hydra.job.num:09}.json").write_text(json.dumps(outcome))


class SweepReport(Callback):
    """Prints the table of a sweep's runs where it was launched, and then its failures."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        self.folder = Path(config.hydra.sweep.dir, config.hydra.sweep.subdir)  # fixes its ${now}

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        try:
            self._report()
        except Exception as error:  # which Hydra would turn into a warning, and a success
            sys.exit(f"error: {one_line(error)}")

    def _report(self) -> None:
        from lipread.common.terminal import note
        from lipread.reports.sweeps import sweep_lines, sweep_rows

        files = sorted(self.folder.glob("[0-9]" * 9 + ".json"))
        outcomes = [json.loads(file.read_text()) for file in files]
        for file in files:
            file.unlink()
        if not any(self.folder.iterdir()):
            self.folder.rmdir()
        if runs := [*dict.fromkeys(Path(one["run"]) for one in outcomes if "run" in one)]:
            print(*sweep_lines(sweep_rows(runs)), f"The runs are in {runs[0].parent}", sep="\n")
        if failures := [one["failure"] for one in outcomes if "failure" in one]:
            note("\n".join(failures))
            raise InputError(f"{len(failures)} of {len(outcomes)} jobs failed")
