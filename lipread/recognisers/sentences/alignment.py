"""When each word was said, from the transcripts alone: the targets that the MLPs learn."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

import hmm
from lipread.features.batches import with_deltas
from seqbatch import frame_mask

Span = tuple[int, int]  # a first frame, and the frame after the last

_COARSE = 2, 3  # the states of each word in the models that come before the full ones
_ROUNDS = 5  # of Baum-Welch, for each of them
_SMOOTHING, _EDGE = 25, 5  # frames


class Alignment(NamedTuple):
    likelihood: float  # for each frame, under the Gaussians
    states: Tensor  # (batch, frames); −1 in the padding
    moves: Tensor  # the probabilities of each state's moves


def align(
    lexicon: hmm.Lexicon, x: Tensor, lengths: Tensor, transcripts: Sequence[list[str]]
) -> Alignment:
    """By Gaussian word models, the likeliest of those that grow from three first guesses.

    The guess matters: from a poor one, a word learns to swallow a breath or its neighbour.
    """
    guesses = zip(*(_guesses(x[row, :n]) for row, n in enumerate(lengths)), strict=True)
    x, seen = with_deltas(x), frame_mask(lengths, x.shape[1])
    x = (x - x[seen].mean(0)) / (x[seen].std(0) + 1e-12)
    coarse = [hmm.Lexicon(lexicon.words, n, lexicon.silence) for n in _COARSE]
    stages = [stage for stage in coarse if stage.states < lexicon.states] + [lexicon]

    def grown(speech: Sequence[Span]) -> Alignment:
        spans = [*map(_spread, speech, transcripts)]
        for stage in stages:
            states = map(partial(_states, stage), transcripts, spans, lengths.tolist())
            model = _started(stage, x[seen], torch.cat([*states]).to(x.device))
            model.fit(x, transcripts, lengths, iterations=_ROUNDS, tolerance=0.0, warm_start=True)
            sentences = model.align(x, transcripts, lengths)
            spans = [sentence.spans for sentence in sentences]
        paths = torch.stack([sentence.states for sentence in sentences])
        return Alignment(float(model.history[-1]), paths, model.moves().detach().exp())

    return max(map(grown, guesses), key=lambda alignment: alignment.likelihood)


def _guesses(x: Tensor) -> tuple[Span, Span, Span]:
    """The speech may be where the frames differ from the ends, where they move, or everywhere."""
    rest = torch.cat([x[:_EDGE], x[-_EDGE:]]).median(0).values
    return (
        _bulk((x - rest).norm(dim=1)),
        _bulk(with_deltas(x)[:, len(rest) :].norm(dim=1)),
        (0, len(x)),
    )


def _bulk(activity: Tensor) -> Span:
    """Where it is high. The ends follow from the middle 60%, so that a click moves neither."""
    smooth = avg_pool1d(activity[None], _SMOOTHING, 1, _SMOOTHING // 2, count_include_pad=False)[0]
    high = (smooth >= smooth.min().lerp(smooth.max(), 0.4)).nonzero()[:, 0].float()
    early, late = high.quantile(high.new_tensor([0.2, 0.8])).tolist()
    reach = (late - early) / 3
    return max(round(early - reach), 0), min(round(late + reach) + 1, len(activity))


def _spread(span: Span, said: list[str]) -> list[Span]:
    start, end = span
    return [*pairwise(start + (end - start) * k // len(said) for k in range(len(said) + 1))]


def _states(lexicon: hmm.Lexicon, said: list[str], spans: Iterable[Span], frames: int) -> Tensor:
    """Each word's states spread evenly over its span, and the last state of silence elsewhere."""
    states = torch.full((frames,), lexicon.states - 1)
    for word, (start, end) in zip(said, spans, strict=True):
        own = lexicon.span(lexicon.index(word))
        states[start:end] = own.start + torch.arange(end - start) * len(own) // max(end - start, 1)
    return states


def _started(lexicon: hmm.Lexicon, frames: Tensor, states: Tensor) -> hmm.WordModels:
    """Gaussians of one shared covariance, each at the mean of its state's frames."""
    gaussians = hmm.GaussianMixture(lexicon.states, frames.shape[1], covariance="tied")
    model = hmm.WordModels(lexicon, gaussians).to(frames.device)
    sums = frames.new_zeros(lexicon.states, frames.shape[1]).index_add(0, states, frames)
    means = sums / (1 + states.bincount(minlength=lexicon.states))[:, None]
    means[-lexicon.silence :] = means[-1]
    gaussians.means.data[:, 0] = means
    return model
