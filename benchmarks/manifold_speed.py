"""The closest point against a literal eq. 1, the other queries, and a million points."""

import argparse
import resource
import sys
import time
from functools import partial
from typing import Any

import torch
from torch import Tensor

from benchmarks.measure import Target, hardware, median_seconds, print_table, report_targets
from manifold import Manifold
from manifold.patches import foot
from manifold.shapes import embed, sphere

DIM, FEATURES, NOISE = 5, 80, 0.01
WORKLOADS = {"large": (100_000, 256), "tracker": (75, 32), "one": (1, 32)}  # queries, patches


def literal(m: Manifold, x: Tensor) -> Tensor:
    """Eq. 1 as it is written: every query's projection onto every patch, then their blend."""
    offsets = x[:, None] - m.centres
    squared = offsets.square().sum(2)
    weights = ((squared.amin(1, keepdim=True) - squared) / (2 * m.widths**2)).softmax(1)
    local = torch.einsum("qpf,pcf->cpq", offsets, m.frames)
    if m.curved:
        along, across = local[: m.dim], local[m.dim :]
        height = torch.einsum("pnij,ijpq->npq", m.curvatures, along[:, None] * along)
        stretch = foot(along, across, height)
        local = torch.cat([stretch * along, stretch**2 * height])
    projections = m.centres + torch.einsum("cpq,pcf->qpf", local, m.frames)
    return (weights[..., None] * projections).sum(1)


def in_chunks(m: Manifold, x: Tensor, size: int) -> Tensor:
    if len(x) <= size:
        return literal(m, x)
    result = torch.empty_like(x)
    for chunk, out in zip(x.split(size), result.split(size), strict=True):
        out.copy_(literal(m, chunk))
    return result


def chunk_sizes(device: torch.device) -> list[int]:
    """For the literal form: those that suit a CPU's cache, or all that a GPU has room for."""
    if device.type == "cpu":
        return [64, 256]
    room = torch.cuda.mem_get_info(device)[0] // (6 * 4 * FEATURES * WORKLOADS["large"][1])
    return [size for size in (128, 512, 2048, 8192, 32_768, 100_000) if size <= room]


def closest_point(points: Tensor, workloads: list[str]) -> list[list[Any]]:
    rows = []
    for name in workloads:
        count, patches = WORKLOADS[name]
        x = points[-count:]
        for curved in (False, True):
            m = Manifold(DIM, patches, curved=curved).fit(points[:8000])
            torch.testing.assert_close(m(x)[:2000], in_chunks(m, x[:2000], 256), atol=1e-4, rtol=0)
            jobs = {str(size): partial(in_chunks, m, x, size) for size in chunk_sizes(x.device)}
            seconds = median_seconds({"ours": partial(m, x), **jobs}, seconds=0.6, turns=2)
            ours, peer = seconds.pop("ours"), min(seconds.values())
            kind = "curved" if curved else "flat"
            rows.append([name, count, patches, kind, 1e3 * peer, 1e3 * ours, peer / ours])
    columns = ["Workload", "Queries", "Patches", "Kind", "Literal, ms", "Ours, ms", "Ratio"]
    print_table(f"The closest point ({hardware(str(points.device))})", columns, rows)
    return rows


def other_queries(points: Tensor) -> None:
    m = Manifold(DIM, 32).fit(points[:8000])
    x = points[-75:]
    frames = m.interpolate(x[0], x[1], torch.linspace(0, 1, 75))
    halves = x.where(torch.arange(FEATURES, device=x.device) % 2 == 0, torch.nan)
    resample = partial(m.resample, frames, torch.arange(75), torch.arange(300) / 4)
    jobs: dict[str, Any] = {
        "fit, 8,000 points, all settings chosen": partial(Manifold().fit, points[:8000]),
        "tangent, 75 points": partial(m.tangent, x),
        "complete, 75 points": partial(m.complete, halves),
        **{
            f"resample, 75 frames to 300, {method}": partial(resample, method=method)
            for method in ("free_fall", "walk", "snake")
        },
    }
    seconds = median_seconds(jobs, seconds=0.3, turns=1)
    print_table("Other queries", ["Job", "ms"], [[job, 1e3 * s] for job, s in seconds.items()])


def million(device: str) -> None:
    """Run first, because a process remembers only its highest peak."""
    points = embed(sphere(1_000_000, DIM), FEATURES, NOISE).to(device)
    start = time.perf_counter()
    m = Manifold(patches=256).fit(points)
    fitted = time.perf_counter()
    m(points).sum().item()
    projected = time.perf_counter()
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    columns = ["Fit, s", "Project, s", "Peak of the whole process, GB"]
    print_table(f"A million points, {m}", columns, [[fitted - start, projected - fitted, peak]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--targets", action="store_true", help="only what a GPU must reach")
    options = parser.parse_args()
    torch.manual_seed(0)
    if not options.targets:
        million(options.device)
    points = embed(sphere(108_000, DIM), FEATURES, NOISE).to(options.device)
    rows = closest_point(points, ["large"] if options.targets else list(WORKLOADS))
    if options.targets:
        report_targets(
            [Target(f"lead over literal, {row[3]}", row[-1], at_least=5) for row in rows]
        )
    else:
        other_queries(points)


if __name__ == "__main__":
    main()
