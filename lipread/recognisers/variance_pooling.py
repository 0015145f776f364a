"""How many takes there are of each word, and how much less that makes its model sure."""

from collections import Counter
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from lipread.features.batches import ClipBatch
from seqbatch.ranks import Group, gathered


def count_takes(
    batches: Iterable[ClipBatch], words: Sequence[str], group: Group
) -> dict[str, Tensor]:
    """For each speaker in order, how often they say each word, on all the ranks."""
    takes = Counter[tuple[str, str]]()
    for batch in batches:
        clips = batch.originals()
        takes.update(zip(clips.speakers or [""] * len(clips.x), clips.labels, strict=True))
    takes = sum(gathered(takes, group), Counter())
    speakers = sorted({speaker for speaker, _ in takes})
    return {name: torch.tensor([takes[name, word] for word in words]) for name in speakers}


def fair_spreads(log_spreads: Tensor, takes: dict[str, Tensor]) -> Tensor:
    """Log-deviations `(words, any)` that are the same for all words, but wider for rarer ones.

    A model fitted to one take is too tight around it, and loses every new take to a word that
    has five. An unsure mean adds 1 / takes to the variance, and the projection as much again.
    """
    counts = torch.stack(list(takes.values())).sum(0).to(log_spreads)[:, None]
    variances = ((2 * log_spreads).exp() * counts).sum(0) / counts.sum()
    widening = 1 + 2 / counts
    return (variances * widening / widening.min()).log() / 2
