"""What a word's diffusion network has learned: its hidden paths, and the mouths that it recalls."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from diffnet import DiffusionNetwork, NetworkBank
from lipread.features.batches import ClipBatch
from lipread.recognisers.base import Example

_PATHS, _SAMPLES, _MOUTHS = 20, 64, 10
_TITLE = "The word's network over a clip"


class Networks(Protocol):
    words: list[str]

    @property
    def bank(self) -> NetworkBank: ...

    def observed(self, batch: ClipBatch) -> tuple[Tensor, Tensor | None]: ...


def network_figures(
    model: Networks, clip: Example, others: Iterable[Example]
) -> Iterator[tuple[str, Figure]]:
    """For the network of the clip's word, if it has hidden nodes.

    A network makes features, not pictures. So each frame that it makes is shown by the nearest
    frame in the speaker's `others`, whatever their words.
    """
    if model.bank.networks.hidden:
        yield _TITLE, _figure(model, clip, others)


def _figure(model: Networks, clip: Example, others: Iterable[Example]) -> Figure:
    def observed(example: Example) -> tuple[Tensor, Tensor | None]:
        x, times = model.observed(example.batch)
        return x[0], None if times is None else times[0]

    networks, word = model.bank.networks, model.words.index(clip.batch.labels[0])
    (x, times), generator = observed(clip), torch.Generator().manual_seed(0)
    rows = [["paths", "weights", "nodes"], *[["mouths"] * 3] * (clip.pictures() is not None)]
    figure = Figure((8.6, 2.3 * len(rows)), layout="constrained")
    axes = figure.subplot_mosaic(rows, width_ratios=[3, 1.6, 3])  # type: ignore[arg-type]
    states, weights = networks.hidden_paths(x[None], None, times, _PATHS, generator=generator)
    _draw_paths(axes, states[word, 0].sigmoid(), weights[word, 0])
    if "mouths" not in axes:
        return figure

    def mouth(example: Example, share: float) -> Tensor:
        images = example.pictures()
        assert images is not None
        return images[round(share * (len(images) - 1))]

    known = [(c, observed(c)[0]) for c in [*others] or [clip]]
    places = [(c, share) for c, part in known for share in torch.linspace(0, 1, len(part)).tolist()]
    frames = torch.cat([part for _, part in known])
    strips = {"the clip": [(clip, share) for share in torch.linspace(0, 1, _MOUTHS).tolist()]}
    for name, made in _made(networks, word, x, times, generator).items():
        strips[name] = [places[row] for row in torch.cdist(made, frames).argmin(1).tolist()]
    sheet = torch.vstack([torch.hstack([mouth(*place) for place in s]) for s in strips.values()])
    axes["mouths"].imshow(sheet.numpy(), cmap="gray", extent=(0, 4 / 3 * _MOUTHS, 2.5, -0.5))
    axes["mouths"].set(xticks=[], yticks=range(3), yticklabels=strips)
    return figure


def _made(
    networks: DiffusionNetwork, word: int, x: Tensor, times: Tensor | None, seed: torch.Generator
) -> dict[str, Tensor]:
    """A few frames of the network's mean and of one sample, both from the clip's first frame."""
    samples = networks.sample(_SAMPLES, len(x), first=x[0], times=times, generator=seed).observed
    shown = samples[word, :, torch.linspace(0, len(x) - 1, _MOUTHS).round().long()]
    return {"recalled": shown.mean(0), "sampled": shown[0]}


def _draw_paths(axes: dict[str, Axes], activity: Tensor, weights: Tensor) -> None:
    """`activity` is `(paths, frames, hidden)`."""
    for path, share in zip(
        activity.sum(2).tolist(), (weights / weights.max()).tolist(), strict=True
    ):
        axes["paths"].plot(path, color="tab:blue", alpha=0.15 + 0.85 * share, lw=0.6 + 2 * share)
    axes["paths"].set(title="Hidden paths, bold by weight", xlabel="frame", ylabel="nodes on")
    axes["weights"].bar(range(1, len(weights) + 1), sorted(weights.tolist(), reverse=True))
    axes["weights"].set(title="Their weights", xlabel="path")
    mean = torch.einsum("p,pfh->hf", weights, activity).numpy()
    axes["nodes"].imshow(mean, cmap="Blues", vmin=0, vmax=1, origin="lower", aspect="auto")
    axes["nodes"].set(title="Weighted mean activity", xlabel="frame", ylabel="hidden node")
    for name in "paths", "weights", "nodes":
        axes[name].locator_params(integer=True)
        axes[name].title.set_fontsize("medium")
        axes[name].spines[["top", "right"]].set_visible(False)
