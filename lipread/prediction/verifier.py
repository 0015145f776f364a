"""Whether a take is the word that the recogniser chose, or one that was never taught."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress, islice

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot
from torch.nn.utils.rnn import pad_sequence

from lipread.common.buffers import register_fitted
from lipread.common.settings import digest_of
from lipread.corpora import Clip
from lipread.features.batches import ClipBatch
from lipread.prediction.templates import (
    Whitening,
    directions,
    is_early_copy,
    similarities,
    templates_of,
)

_EXEMPLARS, _TAKES = 600, (2, 12)  # about the most that are kept; of each word by each speaker
_FOLDS, _QUERIES = 4, 32  # of the words, and the most takes of a fold that are tried
_DEVIATIONS = 400  # views whose deviations from their templates show what augmentation changes
_UNKNOWN = 0.3  # the share of what is said that is taken to be no known word
_PRIOR = math.log(1 / _UNKNOWN - 1)
_GROUP = 14  # a model of fewer speakers is likelier to meet one of them than a stranger
_EVEN = 0.425  # of the way from unknown to known words: where both are equally likely
_LEAST_SPREAD = 0.045  # of similarities, which a few takes understate
_GAP = 1.72  # deviations from unknown to known words, until second takes show it
_SURE = 1e-4  # the least chance of either verdict


def shuffled(clips: Iterable[Clip]) -> list[Clip]:
    """By name and not by content, or a change of units would change every random draw."""
    return sorted(clips, key=lambda clip: digest_of([clip.speaker, clip.path.name]))


def exemplars_of(clips: Sequence[Clip]) -> list[Clip]:
    """A bounded sample: a few takes of each word by each speaker, or by some speakers."""
    words, speakers = ({getattr(clip, key) for clip in clips} for key in ("label", "speaker"))
    kept = set(sorted(speakers)[: max(_EXEMPLARS // len(words), 2)])
    groups: dict[tuple[str, str], dict[str, Clip]] = defaultdict(dict)
    for clip in shuffled(clips):
        groups[clip.label, clip.speaker][clip.digest] = clip  # a copy is no second take
    covered = {word for word, speaker in groups if speaker in kept}
    chosen = [
        takes for (word, name), takes in groups.items() if name in kept or word not in covered
    ]
    count = min(max(_EXEMPLARS // len(chosen), _TAKES[0]), _TAKES[1])
    return [clip for takes in chosen for clip in islice(takes.values(), count)]


class Verifier(nn.Module):
    """Compares a take with the training takes of one word, and gives a likelihood ratio.

    Takes left out in turn show how alike a known word is. Words left out in turn show how alike
    an unknown one comes to the nearest known. People repeat themselves far better than each other,
    so one rule is learned for a speaker's own takes and one for a stranger's, and the speaker's
    signature weighs the two.
    """

    mean: Tensor
    matrix: Tensor
    templates: Tensor  # (takes, steps, dimensions), whitened
    words: Tensor  # (takes,)
    speakers: Tensor  # (takes,)
    signatures: Tensor  # (takes, any)
    own: Tensor  # (takes, 3): see `_rules`; for that speaker and word
    stranger: Tensor  # (words, 3), or empty with one speaker
    gate: Tensor  # (2,): the slope and threshold of a signature's nearness to a training speaker's

    def __init__(self, thresholds: tuple[float, float]) -> None:
        super().__init__()
        self.thresholds = thresholds  # see `Features`
        names = "mean", "matrix", "signatures", "own", "stranger", "gate"
        register_fitted(self, **dict.fromkeys(names, torch.float32), templates=torch.float16)
        register_fitted(self, words=torch.int64, speakers=torch.int64)
        self._directions = self.templates, self.templates

    def forward(self, batch: ClipBatch, signatures: Tensor) -> tuple[Tensor, Tensor]:
        """For embedded clips and each word, `(clips, words)`: the log-odds of its being known if
        that word is the best, and its likeness to the speaker's own takes, about 0 for a stranger.
        """
        templates = (templates_of(batch)[0] - self.mean) @ self.matrix
        if self._directions[0] is not self.templates:  # they were fitted, loaded or moved
            self._directions = self.templates, directions(self.templates.float())
        alike = similarities(directions(templates), self._directions[1])
        words = one_hot(self.words).float()
        nearness, nearest = self._nearness(signatures).max(1, keepdim=True)
        theirs = (self.speakers[nearest] == self.speakers).float()
        counts, anyones = theirs @ words, alike @ words / words.sum(0)
        own, slope, *places = (theirs * x @ words / counts for x in (alike, *self.own.T))
        # A word that passes only because the threshold is lenient is answered, but never as sure.
        lenient, even = (slope * (own - place) + _PRIOR for place in places)
        known, trained = (
            lenient.minimum(even.maximum(lenient / 8)).sigmoid(),
            torch.ones_like(nearness),
        )
        if len(self.stranger):
            trained = (self.gate[0] * (nearness - self.gate[1])).sigmoid()
            stranger = (self.stranger[:, 0] * (anyones - self.stranger[:, 1]) + _PRIOR).sigmoid()
            # Bayes' rule: a take that is unlike their own is also less likely to be theirs.
            prior = _GROUP * _UNKNOWN / (self.speakers.max() + 1)
            theirs_odds = trained.logit(_SURE) + (prior / (1 - known + _SURE)).log()
            known = stranger.lerp(known.nan_to_num(), theirs_odds.sigmoid().nan_to_num())
        return known.logit(_SURE), trained * own.where(counts > 0, anyones)

    def fit(self, batches: Iterable[ClipBatch], signatures: Tensor, words: list[str]) -> None:
        """From embedded clips of `words`, and their signatures."""
        whitening = self._keep(batches, signatures, words)
        self.mean, self.matrix, whitened = (
            whitening.mean,
            whitening.matrix,
            whitening.of_templates(),
        )
        # Only directions count, and the features' own units may be beyond float16's range.
        self.templates = (whitened / (whitened.abs().max() + 1e-30)).half()
        groups = (self.speakers * len(words) + self.words).unique(return_inverse=True)[1]
        # Each speaker's takes of a word go to the folds in turn, from a fold of that speaker's own.
        numbers = one_hot(groups).cumsum(0).gather(1, groups[:, None])[:, 0] + self.speakers

        # Whitening makes the takes that it has seen unlike each other, so it is fitted anew too.
        known, unknown = whitened.new_full((2, len(whitened), 2), torch.nan)
        for found, keys, compare in (
            (known, numbers, self._known),
            (unknown, self.words, self._unknown),
        ):
            folds = keys % _FOLDS
            for fold in folds.unique() if (folds != folds[0]).any() else ():
                held = folds == fold
                compare(directions(whitening.refitted(without=held)), held, found)
        self.own = _rules(known[:, 0], unknown[:, 0], groups, self.thresholds[0])[groups]
        if self.speakers.any():
            self.stranger = _rules(known[:, 1], unknown[:, 1], self.words, self.thresholds[1])
            self._fit_gate()

    def _keep(
        self, batches: Iterable[ClipBatch], signatures: Tensor, words: list[str]
    ) -> Whitening:
        """Note whose and what each take is, and whiten the templates."""
        parts, copies = [], math.ceil(_DEVIATIONS / len(signatures))
        speakers: list[str] = []
        for batch in batches:
            (templates, deviations), originals = templates_of(batch, copies), batch.views == 0
            owners = len(speakers) + batch.clips[is_early_copy(batch, copies)]
            parts.append((batch.targets(words)[originals], templates, deviations, owners))
            speakers += compress(batch.speakers, originals.tolist())
        self.words, x, deviations, owners = map(torch.cat, zip(*parts, strict=True))
        places = {name: place for place, name in enumerate(sorted({*speakers}))}
        self.speakers = self.words.new_tensor([places[name] for name in speakers])
        self.signatures = signatures
        return Whitening(x, deviations, owners)

    def _known(self, templates: Tensor, held: Tensor, found: Tensor) -> None:
        """Held takes' likeness to the rest of their word's: their speaker's, and the others'."""
        queries, others = self._by_word(held), self._by_word(~held)
        same = self.speakers[queries][..., None] == self.speakers[others][:, None]
        pairs = torch.stack([same, ~same]) & (others >= 0)[:, None]
        alike = similarities(templates[:, queries], templates[:, others])
        means = (alike * pairs).sum(3) / pairs.sum(3)
        found[queries[queries >= 0]] = means[:, queries >= 0].T

    def _by_word(self, chosen: Tensor) -> Tensor:
        """The numbers of some takes, with a row for each word, padded with −1."""
        takes, words = chosen.nonzero()[:, 0], self.words[chosen]
        counts = words.bincount(minlength=int(self.words.max()) + 1).tolist()
        return pad_sequence([*takes[words.argsort(stable=True)].split(counts)], True, -1)

    def _unknown(self, templates: Tensor, held: Tensor, found: Tensor) -> None:
        """Held words' likeness to the nearest other word: their speaker's, and the others'."""
        queries = held.nonzero()[:, 0]
        queries = queries[:: math.ceil(len(queries) / _QUERIES)]
        alike = similarities(templates[:, queries], templates[:, ~held])
        same = self.speakers[queries, None] == self.speakers[~held]
        words = one_hot(self.words[~held]).to(alike)
        means = [(alike * pairs) @ words / (pairs.to(alike) @ words) for pairs in (same, ~same)]
        found[queries] = torch.stack([mean.nan_to_num(-torch.inf).amax(1) for mean in means], 1)

    def _fit_gate(self) -> None:
        same = self.speakers[:, None] == self.speakers
        nearness = self._nearness(self.signatures).fill_diagonal_(-torch.inf)
        near, far = (nearness.where(pairs, -torch.inf).amax(1) for pairs in (same, ~same))
        near = near[near.isfinite()] if near.isfinite().any() else far
        gap, variance = near.mean() - far.mean(), (near.var(correction=0) + far.var()) / 2 + 1e-3
        self.gate = torch.stack([gap.clamp(min=0) / variance, far.mean() + gap / 2])

    def _nearness(self, signatures: Tensor) -> Tensor:
        scale, centre = torch.std_mean(self.signatures, 0, correction=0)
        scale = scale + scale.mean() + 1e-20
        # Centred, for `cdist` takes differences of squares, which a large offset would drown.
        new, known = ((x - centre) / scale for x in (signatures, self.signatures))
        return -(torch.cdist(new, known) + 1e-3).log()


def _rules(known: Tensor, unknown: Tensor, groups: Tensor, place: float) -> Tensor:
    """Each group's slope, threshold and place of even odds, as if both kinds were Gaussian."""
    unknown = unknown[unknown.isfinite()] if unknown.isfinite().any() else unknown.new_zeros(1)
    spread = unknown.std(correction=0).clamp(min=_LEAST_SPREAD)
    gaps, members = known - unknown.mean(), one_hot(groups).to(known) * known.isfinite()[:, None]
    usual = ((gaps.nansum() + 2 * _GAP * spread) / (members.sum() + 2)).clamp(min=0)
    own = (gaps.nan_to_num() @ members + usual) / (members.sum(0) + 1)
    within = ((gaps - own[groups]).square().nansum() + 2 * spread**2) / (members.sum() + 2)
    slope = 2 * usual / (spread**2 + within)
    places = (unknown.mean() + share * own for share in (place, max(place, _EVEN)))
    return torch.stack([slope.expand_as(own), *places], 1)
