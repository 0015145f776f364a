"""The error of the log-likelihood of long synthetic sequences, with 20 paths, and its cost.

python -m benchmarks.particle_filter
"""

import torch

from benchmarks.measure import hardware, median_seconds, print_table
from diffnet import DiffusionNetwork, ParticleFilter

FRAMES, RUNS, REFERENCE_PATHS = 1000, 100, 20_000


def long_network(seed: int, scale: float = 8) -> DiffusionNetwork:
    torch.manual_seed(seed)
    net = DiffusionNetwork(observed=8, hidden=4, leak=2.0)
    net.weight.data = scale * torch.randn(12, 12)
    net.bias.data = -net.weight.data.sum(1) / 2
    return net


def estimators(net: DiffusionNetwork) -> dict[str, torch.nn.Module]:
    return {
        "eq. 8": net,
        "resampling": ParticleFilter(net, guided=False),
        "guided": ParticleFilter(net),
    }


@torch.no_grad()
def errors(net: DiffusionNetwork) -> list[float]:
    x = net.sample(1, FRAMES).observed
    reference = ParticleFilter(net, REFERENCE_PATHS, guided=False)(x)
    many = x.expand(RUNS, -1, -1)
    return [float((f(many) - reference).square().mean().sqrt()) for f in estimators(net).values()]


def main() -> None:
    table = torch.tensor([errors(long_network(seed)) for seed in range(5)])
    rows = [*enumerate(table.tolist()), ("all", table.square().mean(0).sqrt().tolist())]
    net = long_network(0)
    print_table(
        f"Root mean squared error of {RUNS} runs, against a filter of {REFERENCE_PATHS} paths",
        ["seed", *estimators(net), "eq. 8 / guided"],
        [[seed, *row, row[0] / row[2]] for seed, row in rows],
    )
    x = net.sample(16, FRAMES).observed
    jobs = {name: lambda f=f: f(x).sum().backward() for name, f in estimators(net).items()}
    print_table(
        f"Value and gradient of 16 sequences; {hardware()}",
        ["", "ms"],
        [[name, 1e3 * seconds] for name, seconds in median_seconds(jobs).items()],
    )


if __name__ == "__main__":
    main()
