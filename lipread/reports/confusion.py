"""The confusion matrix as a picture."""

from collections import Counter

import numpy as np
from matplotlib.figure import Figure

from lipread.reports.metrics import Metrics, connected
from lipread.reports.pictures import png_of

_MOST_WORDS = 60


def confusion_png(metrics: Metrics) -> bytes:
    """Of a large vocabulary, it shows the words that are confused most."""
    cells = {(word, word): tally["right"] for word, tally in metrics["by_word"].items()}
    trouble = Counter(dict.fromkeys(metrics["by_word"], 0))
    for confusion in metrics["confusions"]:
        cells[confusion["said"], confusion["read"]] = confusion["clips"]
        trouble.update(dict.fromkeys([confusion["said"], confusion["read"]], confusion["clips"]))
    words = sorted(word for word, _ in trouble.most_common(_MOST_WORDS))
    counts = np.array([[cells.get((said, read), 0) for read in words] for said in words])
    clips = [metrics["by_word"].get(word, {}).get("clips", 1) for word in words]
    shares = counts / np.array(clips)[:, None]

    side = 3.5 + 0.22 * len(words)
    figure = Figure((side, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in zip(*counts.nonzero(), strict=True):
        ink = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=ink, size=8)
    names = [word if len(word) <= 20 else word[:19] + "…" for word in words]
    turn = 90 * (max(map(len, names)) > 2)
    axes.set_xticks(range(len(words)), names, parse_math=False, rotation=turn)
    axes.set_yticks(range(len(words)), names, parse_math=False)
    kind = "synthetic clips" if metrics["synthetic"] else "clips"
    title = f"{metrics['accuracy']:.1%} of {metrics['clips']} {kind}"
    if connected(metrics):
        title = f"{metrics['word_error_rate']:.1%} word error in {metrics['clips']} {kind}"
    if len(words) < len(trouble):
        title += f"; the {len(words)} most confused of {len(trouble)} words"
    axes.set(xlabel="read as", ylabel="said", title=title)
    return png_of(figure)
