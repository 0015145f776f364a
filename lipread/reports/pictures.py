"""Learning curves, and strips of a clip's mouth, as PNG files in memory."""

import io
import warnings
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image
from torch import Tensor

_FRAMES, _HEIGHT, _WIDTH = 12, 60, 80


def png_of(figure: Figure) -> bytes:
    picture = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # letters the font lacks
        figure.savefig(picture, format="png", dpi=110)
    return picture.getvalue()


def curves_png(curves: Sequence[Sequence[float]]) -> bytes:
    figure = Figure((6, 3.2), layout="constrained")
    axes = figure.subplots()
    for curve in curves:
        axes.plot(range(1, len(curve) + 1), curve, ".-", color="tab:blue", alpha=0.6)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="round", ylabel="training objective for each frame")
    axes.spines[["top", "right"]].set_visible(False)
    return png_of(figure)


def strip_png(images: Tensor) -> bytes:
    """Evenly spaced frames of `(frames, height, width)`, from 0 to 1, side by side."""
    chosen = np.linspace(0, len(images) - 1, min(len(images), _FRAMES)).round().astype(int)
    strip = Image.fromarray((255 * np.hstack([*images[chosen].numpy()])).round().astype(np.uint8))
    picture = io.BytesIO()
    strip.resize((len(chosen) * _WIDTH, _HEIGHT)).save(picture, "png")
    return picture.getvalue()
