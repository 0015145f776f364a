"""HMM inference and training beside hmmlearn, pomegranate and dynamax, on synthetic numbers.

python -m benchmarks.hmm [--device cuda] [--only inference|fit|memory] [--peers NAME...]
python -m benchmarks.hmm --device cuda --targets
"""

import argparse
import math
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks import hmm_peers
from benchmarks.measure import (
    Target,
    count_launches,
    hardware,
    median_seconds,
    peak_tensor_bytes,
    print_table,
    report_targets,
)
from hmm import (
    HMM,
    GaussianMixture,
    forward_backward,
    forward_filter,
    fully_connected,
    left_right,
    viterbi,
)

WORKLOADS = {
    "words": (7020, 24, 8, fully_connected),
    "words, left-right": (7020, 24, 8, left_right),
    "sentences": (256, 300, 128, fully_connected),
    "long": (1, 100_000, 8, fully_connected),
}
GPU_BATCHES = [(7020, 24, 8), (200_000, 24, 8), (2048, 200, 32), (256, 300, 128)]
WORDS, STATES, ITERATIONS = 26, 8, 10


def chain(batch: int, frames: int, states: int, topology: Any, device: str) -> list[Tensor]:
    """Probabilities of first states and of transitions, and log-likelihoods of emissions."""
    initial, allowed, _ = topology(states)
    transition = allowed * (torch.rand(states, states) + 0.1)
    parts = initial / initial.sum(), transition / transition.sum(1, keepdim=True)
    return [part.to(device) for part in (*parts, torch.randn(batch, frames, states))]


def as_array(values: Any) -> np.ndarray:
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else np.asarray(values)


def race(jobs: hmm_peers.Jobs, agrees: Callable[[Any, Any], bool]) -> dict[str, float]:
    """Milliseconds, after comparing each job's result with ours. Very slow jobs run just once."""
    expected, seconds = jobs["hmm"](), {}
    for name, job in jobs.items():
        if name.startswith("dynamax"):
            job()  # compiles
        start = time.perf_counter()
        found = job()
        seconds[name] = time.perf_counter() - start
        if not agrees(found, expected):
            print(f"Warning: {name} gives another result than hmm in the next table")
    seconds |= median_seconds({name: jobs[name] for name in jobs if seconds[name] < 1}, seconds=0.6)
    fastest: dict[str, float] = {}
    for name, value in sorted(seconds.items(), key=lambda pair: pair[1]):
        fastest.setdefault(name.split()[0], 1000 * value)
    return fastest


def row(times: dict[str, float], peers: list[str]) -> list[object]:
    theirs = [times[peer] for peer in peers]
    return [times["hmm"], *theirs, f"{min(theirs) / times['hmm']:.1f}×" if theirs else "no peer"]


def same_sums(found: Any, expected: Any) -> bool:
    """Counts are compared as shares: over 100,000 frames, pomegranate's total drifts by a tenth."""
    (posteriors, counts), (ours, our_counts) = (map(as_array, pair) for pair in (found, expected))
    shares = counts / counts.sum() - our_counts / our_counts.sum()
    return np.abs(posteriors - ours).mean() < 2e-3 and np.abs(shares).sum() < 0.01


def same_paths(found: Any, expected: Any) -> bool:
    return (as_array(found) == as_array(expected)).mean() > 0.99


def same_values(found: Any, expected: Any) -> bool:
    return np.abs(as_array(found) - as_array(expected)).mean() < 0.01


TASKS = {"forward-backward": same_sums, "Viterbi": same_paths}


def inference_jobs(
    device: str, peers: list[str], batch: int, frames: int, states: int, topology: Any
) -> dict[str, hmm_peers.Jobs]:
    initial, transition, emission = chain(batch, frames, states, topology, device)
    given = initial.log(), transition.log(), emission
    jobs: dict[str, hmm_peers.Jobs] = {
        "forward-backward": {"hmm": lambda: forward_backward(*given)[1:]},
        "Viterbi": {"hmm": lambda: viterbi(*given).states},
        "filter": {"hmm": lambda: forward_filter(*given).log_filtered.exp()},
    }
    for peer in peers:
        theirs = getattr(hmm_peers, f"{peer}_inference")(initial, transition, emission)
        jobs = {task: jobs[task] | theirs.get(task, {}) for task in jobs}
    return jobs


def time_inference(device: str, peers: list[str]) -> None:
    rows = []
    for name, sizes in WORKLOADS.items():
        jobs = inference_jobs(device, peers, *sizes)
        for task, agrees in TASKS.items():
            rows.append([name, task, *row(race(jobs[task], agrees), peers)])
    print_table("Inference, ms", ["workload", "task", "hmm", *peers, "lead"], rows)


def fit_jobs(device: str, peers: list[str], clips: int) -> hmm_peers.Jobs:
    """Our time includes finding the start, which the peers are given."""
    means = torch.randn(WORDS, 1, STATES, 20)
    states = torch.rand(WORDS, clips, 24).add(0.1).cumsum(-1)
    states = (states / states[..., -1:] * STATES).long().clamp(max=STATES - 1)
    x = (means.take_along_dim(states[..., None], 2) + torch.randn(*states.shape, 20)).to(device)
    stretches = x.unflatten(2, (STATES, -1))
    initial, allowed, _ = left_right(STATES)
    start = {
        "initial": initial,
        "transition": allowed / allowed.sum(1, keepdim=True),
        "means": stretches.mean((1, 3)),
        "variances": stretches.var((1, 3)),
    }
    gaussians = GaussianMixture(STATES, 20, batch_shape=(WORDS,))
    model = HMM(gaussians, left_right(STATES)).to(device)

    def fit(iterations: int = ITERATIONS) -> Tensor:
        model.fit(x, iterations=iterations, tolerance=0)
        return gaussians.means[:, :, 0]

    theirs = {peer: getattr(hmm_peers, f"{peer}_fit")(x, start, ITERATIONS) for peer in peers}
    return {"hmm": fit} | theirs


def time_fit(device: str, peers: list[str]) -> None:
    rows = [[n, *row(race(fit_jobs(device, peers, n), same_values), peers)] for n in (27, 270)]
    title = f"{ITERATIONS} iterations of Baum-Welch for {WORDS} words, ms"
    print_table(title, ["clips a word", "hmm", *peers, "lead"], rows)


def measure_memory(device: str, peers: list[str]) -> float:
    rows: list[list[Any]] = []
    for frames, states in ((3000, 128), (30_000, 128), (3000, 1280)):
        for topology in (fully_connected, left_right):
            initial, transition, emission = chain(4, frames, states, topology, device)
            job = partial(forward_backward, initial.log(), transition.log(), emission)
            milliseconds = 1000 * median_seconds({"hmm": job}, seconds=0.3, turns=1)["hmm"]
            tracemalloc.start()  # for NumPy's arrays, which the CPU kernels use
            job()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            peak += peak_tensor_bytes(job, device)
            rows.append([frames, states, topology.__name__, milliseconds, peak / emission.nbytes])
    columns = ["frames", "states", "topology", "ms", "peak memory / emissions"]
    print_table("Forward-backward on four sequences", columns, rows)
    return max(row[-1] for row in rows)


def gpu_targets(device: str, peers: list[str]) -> Iterator[Target]:
    """A lead is NaN, and so missed, if dynamax is not installed."""

    def lead(name: str, jobs: hmm_peers.Jobs, agrees: Any, least: float) -> Target:
        times = race(jobs, agrees)
        ours, theirs = times["hmm"], times.get("dynamax", math.nan)
        return Target(f"{name}: {ours:.3g} ms, dynamax {theirs:.3g}", theirs / ours, at_least=least)

    for sizes in GPU_BATCHES:
        jobs = inference_jobs(device, peers, *sizes, fully_connected)
        for task, agrees in TASKS.items():
            yield lead(f"{task}, {sizes}", jobs[task], agrees, 3)
    jobs = inference_jobs(device, peers, *WORKLOADS["long"])
    for task, agrees in (("filter", same_values), ("forward-backward", same_sums)):
        scans = {
            name: job for name, job in jobs[task].items() if name in ("hmm", "dynamax parallel")
        }
        yield lead(f"{task}, long, against the parallel scan", scans, agrees, 1)
    time_fit(device, peers)
    fit: Any = fit_jobs(device, [], 270)["hmm"]
    few, more = (count_launches(partial(fit, rounds)) for rounds in (2, 3))
    yield Target("launches, a round of Baum-Welch", more - few, at_most=25)
    for sizes in (*GPU_BATCHES[::3], WORKLOADS["long"][:3]):
        yield Target(f"most launches, {sizes}", most_launches(device, *sizes), at_most=4)
    yield Target("peak memory / emissions", measure_memory(device, peers), at_most=4)


def most_launches(device: str, batch: int, frames: int, states: int) -> int:
    """Of forward-backward, its gradient and Viterbi, with lengths and final states."""
    initial, transition, emission = chain(batch, frames, states, fully_connected, device)
    inputs = [
        t.requires_grad_() for t in (initial.log(), transition.log(), emission, initial.log())
    ]
    given = *inputs[:3], torch.randint(1, frames + 1, (batch,), device=device), inputs[3]
    scores = forward_backward(*given).log_likelihood
    gradient = partial(torch.autograd.grad, scores, inputs, torch.ones_like(scores), True)
    jobs: Any = partial(forward_backward, *given), gradient, partial(viterbi, *given)
    return max(map(count_launches, jobs))


def main() -> None:
    parts: dict[str, Any] = {"inference": time_inference, "fit": time_fit, "memory": measure_memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--peers", nargs="*", help="by default, all that are installed")
    parser.add_argument("--targets", action="store_true", help="only what a GPU must reach")
    options = parser.parse_args()
    wanted = ["dynamax"] if options.targets else options.peers
    peers = [p for p in hmm_peers.available(options.device) if wanted is None or p in wanted]
    threads = torch.get_num_threads()
    for peer in peers:
        import_module("pomegranate.hmm" if peer == "pomegranate" else peer)
    torch.set_num_threads(threads)  # importing pomegranate resets it
    torch.manual_seed(0)
    print(hardware(options.device))
    if options.targets:
        report_targets(list(gpu_targets(options.device, peers)))
        return
    for name in [options.only] if options.only else parts:
        parts[name](options.device, peers)


if __name__ == "__main__":
    main()
