"""Time a bank of frozen clocks by one matrix product, and by the general kernel.

python -m benchmarks.clock [--device cuda]

The sequences are synthetic, with the sizes of one fold of AVLetters.
"""

import argparse

import torch

from benchmarks.measure import hardware, median_seconds, print_table
from diffnet import clock_bank
from diffnet.likelihood import checked_estimate, operands_of
from diffnet.noise import Draw

# Networks, sequences, paths.
WORKLOADS = (260, 546, 20), (260, 546, 200), (26, 546, 20), (260, 5, 20)


@torch.no_grad()
def times_of(networks: int, batch: int, paths: int, device: str) -> list[float]:
    net = clock_bank(networks, 20, 14, duration=23, frozen=True).networks.to(device)
    x = torch.randn(batch, 24, 20, device=device)

    def product() -> torch.Tensor:
        return net.log_prob(x, paths=paths, generator=torch.Generator().manual_seed(0))

    def general() -> torch.Tensor:
        draw = Draw(paths, torch.Generator().manual_seed(0))
        return checked_estimate(net, *operands_of(net, x, None, None, draw))[0]

    torch.testing.assert_close(product(), general(), rtol=1e-5, atol=0)
    return [*median_seconds({"product": product, "general": general}).values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device, rows = parser.parse_args().device, []
    for sizes in WORKLOADS:
        product, general = times_of(*sizes, device)
        rows.append([*sizes, 1e3 * product, 1e3 * general, general / product])
    columns = "Networks", "Sequences", "Paths", "Product, ms", "General kernel, ms", "Ratio"
    print_table(hardware(device), columns, rows)


if __name__ == "__main__":
    main()
