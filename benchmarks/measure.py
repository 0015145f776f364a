"""Timing, peak memory and tables, for all the benchmarks."""

import os
import platform
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate
from math import inf
from typing import NamedTuple

import torch
from rich import box
from rich.console import Console
from rich.table import Table
from torch.profiler import ProfilerActivity, profile

Job = Callable[[], object]


def median_seconds(
    jobs: Mapping[str, Job], seconds: float = 1.5, turns: int = 3
) -> dict[str, float]:
    """The median time of each job once it is warm, from about `seconds` of calls.

    The jobs take turns, so that a slow spell of the machine falls on all of them. A job that is
    not torch's must wait for its own result.
    """
    samples: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(turns):
        for name, job in jobs.items():
            if _once(job) > seconds and samples[name]:
                continue  # so slow that the calls of one turn are enough
            deadline = time.perf_counter() + seconds / turns
            samples[name].append(_once(job))
            while time.perf_counter() < deadline:
                samples[name].append(_once(job))
    return {name: statistics.median(times) for name, times in samples.items()}


def _once(job: Job) -> float:
    start = time.perf_counter()
    job()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def graphed(job: Job) -> Job:
    """The job's work on the device, captured once as a CUDA graph."""
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        job()  # kernels cannot be compiled during the capture
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        result = job()

    def replay(_inputs: Job = job) -> object:  # the graph reads tensors that the job keeps alive
        graph.replay()
        return result

    return replay


def count_launches(job: Job) -> int:
    """The kernels that a warm job runs on the GPU. Copies of memory are not kernels."""
    _once(job)
    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as trace:
        _once(job)
    names = [e.name for e in trace.events() if e.device_type == torch.autograd.DeviceType.CUDA]
    if not names:
        raise RuntimeError("torch's profiler cannot see this GPU's kernels")
    return sum(not name.startswith(("Memcpy", "Memset")) for name in names)


def peak_tensor_bytes(job: Job, device: str = "cpu") -> int:
    """The most memory that torch holds during a job, above what it held before."""
    if torch.device(device).type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        job()
        return torch.cuda.max_memory_allocated() - before
    os.environ.setdefault("KINETO_LOG_LEVEL", "99")  # the profiler logs each start and stop
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as trace:
        job()
    assert trace.profiler is not None
    events = [e for e in trace.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = (event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))
    return max(accumulate(changes, initial=0))


def hardware(device: str = "cpu") -> str:
    if torch.device(device).type == "cuda":
        return f"{torch.cuda.get_device_name()}, torch {torch.__version__}"
    return f"{torch.get_num_threads()} threads, {platform.machine()}, torch {torch.__version__}"


def print_table(title: str, columns: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Print a Markdown table. Floats get three significant figures."""
    table = Table(*columns, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*(f"{float(f'{c:.3g}'):g}" if isinstance(c, float) else str(c) for c in row))
    Console(width=160, markup=False, highlight=False).print(title, table)


class Target(NamedTuple):
    name: str
    measured: float
    at_least: float = -inf
    at_most: float = inf

    @property
    def met(self) -> bool:
        return self.at_least <= self.measured <= self.at_most


def report_targets(targets: list[Target]) -> None:
    """Print the targets, and exit with an error if any was missed."""
    rows = []
    for target in targets:
        bound = f"≥ {target.at_least:g}" if target.at_most == inf else f"≤ {target.at_most:g}"
        rows.append([target.name, target.measured, bound, "met" if target.met else "MISSED"])
    print_table("Targets", ["", "measured", "target", ""], rows)
    if not all(target.met for target in targets):
        sys.exit(1)
