"""Bregler and Omohundro's experiments on synthetic manifolds: `python examples/manifolds.py`.

Prints the errors, and draws the paper's figures 2 to 4 and 6 to 8 into one picture.
"""

import argparse
import math
from pathlib import Path

import matplotlib.pyplot as plt
import torch
from matplotlib.patches import Circle

from manifold import Manifold, principal_values
from manifold.shapes import bars, sphere

METHODS = ("free_fall", "walk", "snake")


def curve(axes) -> Manifold:
    """Figure 2: 200 points, and 16 flat patches of 20 neighbours each."""
    turn = 1.6 * math.pi * torch.rand(200)
    points = torch.stack([turn.cos(), turn.sin()], 1) * (1 + 0.25 * (3 * turn).cos())[:, None]
    points += 0.02 * torch.randn_like(points)
    m = Manifold(patches=16, neighbours=20, curved=False).fit(points)
    nearby = points.repeat(10, 1) + 0.1 * torch.randn(2000, 2)

    axes.scatter(*points.T, s=6, color="silver", label="samples")
    axes.scatter(*m(nearby).T, s=1, label="2,000 points, projected")
    for centre, width in zip(m.centres, m.widths.tolist(), strict=True):
        axes.add_patch(Circle(centre.tolist(), 2 * width, fill=False, color="C1"))
    axes.plot([], color="C1", label="influence, to 2σ")
    axes.set(title=f"A curve: dimension {m.dim}", aspect="equal", xlim=(-1.4, 2.4))
    return m


def surface(axes) -> None:
    """Figure 3: 1,000 points, and the axes of 100 patches of 25 neighbours each."""
    x, y = 2 * torch.rand(2, 1000) - 1
    points = torch.stack([x, y, 0.4 * (2.5 * x).sin() * (2 * y).cos()], 1)
    m = Manifold(patches=100, neighbours=25, curved=False).fit(points)

    axes.scatter(*points.T, s=1, color="silver")
    for direction in m.frames.unbind(1):
        axes.quiver(*m.centres.T, *direction.T, length=0.16, pivot="middle", arrow_length_ratio=0)
    axes.set(title=f"A surface: dimension {m.dim}")
    axes.set_box_aspect((1, 1, 0.4), zoom=1.45)
    axes.view_init(elev=45)
    axes.set_axis_off()


def sphere_errors(samples: int, seed: int) -> torch.Tensor:
    """Squared errors of the nearest sample, flat patches and the defaults, at radii 0.5 to 1.5."""
    torch.manual_seed(seed)
    points, truth = sphere(samples), sphere(1000)
    queries = truth * (0.5 + torch.rand(1000, 1))
    answers = [
        points[torch.cdist(queries, points).argmin(1)],
        Manifold(curved=False).fit(points)(queries),
        Manifold().fit(points)(queries),
    ]
    return (torch.stack(answers) - truth).square().sum(2).mean(1)


def against_nearest_sample(axes, seeds: int) -> None:
    """Figure 4a. The count that the paper quotes gets all the seeds."""
    runs = {count: seeds if count == 50 else 1 + seeds // 10 for count in (25, 50, 100, 200, 400)}
    errors = {
        count: torch.stack([sphere_errors(count, seed) for seed in range(repeats)]).mean(0)
        for count, repeats in runs.items()
    }
    names = ["nearest sample", "flat patches", "defaults"]
    axes.loglog(list(errors), torch.stack(list(errors.values())), "o-", label=names)
    axes.set(title="Closest point on a sphere", xlabel="samples", ylabel="squared error")
    axes.set_xticks(list(errors), list(errors))
    axes.minorticks_off()
    print(
        f"Sphere, 50 samples, {seeds} seeds: squared error, and its share of the nearest sample's"
    )
    for name, error in zip(names, errors[50], strict=True):
        print(f"  {name:15} {error:.5f}  {error / errors[50][0]:.3f}")


def growth(axes) -> None:
    """Figure 4b: two values grow together, and the third, due to curvature, lags."""
    sizes = range(5, 205, 5)
    values = principal_values(sphere(1000), sizes)
    axes.plot(sizes, values, label=["first", "second", "third"])
    axes.set(title="Principal values on a sphere", xlabel="neighbours", ylabel="deviation")


def rotated_bars(pictures, axes) -> None:
    """Figures 6 and 7: 256 images, 16 patches, and the image halfway between two others."""
    m = Manifold(patches=16).fit(bars(torch.arange(256) * 180 / 256))
    starts, angles = 180 * torch.rand(100), torch.arange(5, 80, 10.0)[:, None]
    first, last, truth = bars(starts), bars(starts + angles), bars(starts + angles / 2)
    answers = {"linear": (first + last) / 2}
    answers |= {method: m.interpolate(first, last, method=method) for method in METHODS}
    print("Bars 45° apart: squared error a pixel, and its share of linear interpolation's")
    errors = {name: (answer - truth).square().mean((1, 2)) for name, answer in answers.items()}
    at_45 = angles.flatten().tolist().index(45)
    for (name, error), style in zip(errors.items(), ("-", "-", "--", ":"), strict=True):
        axes.semilogy(angles, error, style, label=name.replace("_", " "))
        print(f"  {name:15} {error[at_45]:.5f}  {error[at_45] / errors['linear'][at_45]:.4f}")
    axes.set(title="Halfway between two bars", xlabel="degrees apart", ylabel="squared error")

    first, last, fractions = *bars(torch.tensor([20.0, 80.0])), torch.linspace(0, 1, 5)
    rows = [
        first.lerp(last, fractions[:, None]),
        m.interpolate(first, last, fractions, method="walk"),
    ]
    grid = torch.nn.functional.pad(torch.stack(rows).view(2, 5, 16, 16), (1, 0, 1, 0), value=1)
    pictures.imshow(grid.permute(0, 2, 1, 3).reshape(34, 85), cmap="gray", vmin=0, vmax=1)
    pictures.set_title("Linear interpolation, above a surface walk")
    pictures.set_axis_off()


def snake(axes, m: Manifold) -> None:
    """Figure 8: seven points relax from the straight line onto the curve."""
    start, end = m(torch.tensor([[1.2, 0.3], [-0.75, 0.0]]))
    steps = m.snake(start, end, nodes=9, iterations=30, stiffness=0.3)
    axes.scatter(*m.sample(2000).T, s=1, color="silver")
    for iteration in (0, 1, 3, 30):
        axes.plot(*steps[iteration].T, "o-", markersize=4, label=f"iteration {iteration}")
    axes.set(title="The surface snake", aspect="equal", xlim=(-1, 1.4), ylim=(-0.7, 1.4))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("manifolds.png"), help="the picture")
    parser.add_argument("--seeds", type=int, default=20, help="repeats of the sphere's test")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    figure, panels = plt.subplot_mosaic(
        "ABC;DEF;GGG",
        figsize=(13, 10),
        height_ratios=(1, 1, 0.55),
        layout="constrained",
        per_subplot_kw={"B": {"projection": "3d"}},
    )
    snake(panels["C"], curve(panels["A"]))
    surface(panels["B"])
    growth(panels["E"])
    rotated_bars(panels["G"], panels["F"])
    against_nearest_sample(panels["D"], arguments.seeds)
    for name in "ACDEF":
        panels[name].legend(fontsize="small")
    figure.savefig(arguments.out, dpi=75)
    print(f"Wrote {arguments.out}")


if __name__ == "__main__":
    main()
