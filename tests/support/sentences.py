"""Synthetic connected words with known boundaries: each word visits three points in turn."""

import torch

from seqbatch import pad

WORDS = ["north", "east", "south", "west"]


def synthetic_sentences(count, seed=0, noise=0.3, words_each=(1, 4)):
    """Returns x, lengths, the transcripts, and each word's (first frame, frame after its last)."""
    points = 2 * torch.randn(len(WORDS), 3, 5, generator=torch.Generator().manual_seed(99))
    generator = torch.Generator().manual_seed(seed)

    def between(low, high):
        return int(torch.randint(low, high + 1, (), generator=generator))

    sequences, transcripts, spans = [], [], []
    for _ in range(count):
        said = [between(0, len(WORDS) - 1) for _ in range(between(*words_each))]
        frames, times = [torch.zeros(5)] * between(3, 8), []
        for word in said:
            start = len(frames)
            frames += [point for point in points[word] for _ in range(between(2, 4))]
            times.append((start, len(frames)))
            frames += [torch.zeros(5)] * (3 * between(0, 1))
        clean = torch.stack(frames + [torch.zeros(5)] * between(3, 8))
        sequences.append(clean + noise * torch.randn(clean.shape, generator=generator))
        transcripts.append([WORDS[word] for word in said])
        spans.append(times)
    return (*pad(sequences), transcripts, spans)
