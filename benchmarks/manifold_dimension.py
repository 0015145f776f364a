"""How often the estimated dimension is right, for known shapes turned into 80 dimensions."""

from functools import partial

import torch

from benchmarks.measure import print_table
from manifold.dimension import estimate_dimension
from manifold.shapes import embed, sphere, swiss_roll, torus

SHAPES = {
    "circle": (partial(sphere, dim=1), 1),
    "sphere": (sphere, 2),
    "torus": (torus, 2),
    "Swiss roll": (swiss_roll, 2),
    "5-sphere": (partial(sphere, dim=5), 5),
}
CASES = [(count, noise) for count in (500, 2000) for noise in (0, 0.01, 0.03)]
DRAWS = 10


def main() -> None:
    torch.manual_seed(0)
    rows = []
    for name, (shape, dim) in SHAPES.items():
        right = [
            sum(
                estimate_dimension(embed(shape(count), 80, noise).double()) == dim
                for _ in range(DRAWS)
            )
            for count, noise in CASES
        ]
        rows.append([name, *right])
    columns = ["Shape", *(f"{count} points, {noise:.0%} noise" for count, noise in CASES)]
    print_table(f"Right answers of {DRAWS}", columns, rows)


if __name__ == "__main__":
    main()
