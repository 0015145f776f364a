"""The training sentences, gathered in memory so that an MLP can shuffle their frames."""

from collections import Counter
from collections.abc import Iterable

import torch
from torch import Tensor

from lipread.common.terminal import note
from lipread.errors import InputError
from lipread.features.batches import ClipBatch, merged
from lipread.sound.plp import FRAME_RATE

_HELD_OUT = 10  # one clip in this many checks the MLPs, and decides how streams are weighed
_MOST_HELD_OUT = 100


def gathered(batches: Iterable[ClipBatch], frames_a_word: int) -> ClipBatch:
    """The clips that are long enough for their words, and the copies that keep their timing."""
    kept, short = [], 0
    for batch in (batch.resampled(FRAME_RATE) for batch in batches):
        needed = batch.lengths.new_tensor([frames_a_word * len(s.split()) for s in batch.labels])
        whole = batch.lengths == batch.lengths[batch.views == 0][batch.clips]
        fits = batch.lengths >= needed
        short += int((~fits & (batch.views == 0)).sum())
        kept.append(batch.rows(whole & fits))
    if short:
        note(f"Clips left out of training, as too short for their words: {short}")
    (examples,) = merged(kept, numbers=2**62)
    if (examples.views == 0).sum() < 2:
        raise InputError("sentences need at least two training clips that are long enough")
    return examples


def held_out(transcripts: list[list[str]]) -> Tensor:
    """A tenth of the clips, chosen where possible so that no word loses most of its examples."""
    total = Counter(word for said in transcripts for word in said)
    left, marks = total.copy(), torch.zeros(len(transcripts), dtype=torch.bool)
    wanted = min(max(len(transcripts) // _HELD_OUT, 1), _MOST_HELD_OUT)
    for clip in torch.randperm(len(transcripts)).tolist():
        said = Counter(transcripts[clip])
        if wanted and all(left[word] - count > total[word] / 2 for word, count in said.items()):
            marks[clip], wanted = True, wanted - 1
            left -= said
    marks[0] |= ~marks.any()
    return marks
