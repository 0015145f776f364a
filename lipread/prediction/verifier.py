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
from lipread.prediction.templates import moments_of, similarities, templates_of, whitening

_EXEMPLARS, _TAKES = 600, (2, 12)  # about the most that are kept; of each word by each speaker
_DIMENSIONS = 350  # of up to 150 takes' templates; more takes get fewer
_FOLDS, _QUERIES = 4, 32  # of the words, and the most takes of a fold that are tried
_DEVIATIONS = 400  # views whose deviations from their templates show what augmentation changes
_PRIOR = math.log(0.7 / 0.3)  # the log-odds that what is said is a known word
_PLACE = 0.47  # of the threshold between unknown and known: new takes vary more than one sitting's
_LEAST_SPREAD = 0.045  # of similarities, which a few takes understate
_GAP = 1.75  # deviations from unknown to known words, until second takes show it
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
    own: Tensor  # (takes, 2): the slope and threshold for that speaker and word
    stranger: Tensor  # (words, 2), or empty with one speaker
    gate: Tensor  # (2,): those of a signature's nearness to a training speaker's

    def __init__(self) -> None:
        super().__init__()
        names = "mean", "matrix", "signatures", "own", "stranger", "gate"
        register_fitted(self, **dict.fromkeys(names, torch.float32), templates=torch.float16)
        register_fitted(self, words=torch.int64, speakers=torch.int64)

    def forward(self, batch: ClipBatch, signatures: Tensor) -> tuple[Tensor, Tensor]:
        """For embedded clips and each word, `(clips, words)`: the log-odds of its being known if
        that word is the best, and its likeness to the speaker's own takes, about 0 for a stranger.
        """
        templates = (templates_of(batch)[0] - self.mean) @ self.matrix
        alike, words = similarities(templates, self.templates.float()), one_hot(self.words).float()
        nearness, nearest = self._nearness(signatures).max(1, keepdim=True)
        theirs = (self.speakers[nearest] == self.speakers).float()
        counts, anyones = theirs @ words, alike @ words / words.sum(0)
        own, slope, threshold = (theirs * x @ words / counts for x in (alike, *self.own.T))
        known, trained = (slope * (own - threshold) + _PRIOR).sigmoid(), torch.ones_like(nearness)
        if len(self.stranger):
            trained = (self.gate[0] * (nearness - self.gate[1])).sigmoid()
            stranger = (self.stranger[:, 0] * (anyones - self.stranger[:, 1]) + _PRIOR).sigmoid()
            known = stranger.lerp(known.nan_to_num(), trained * (counts > 0))
        return known.logit(_SURE), trained * own.where(counts > 0, anyones)

    def fit(self, batches: Iterable[ClipBatch], signatures: Tensor, words: list[str]) -> None:
        """From embedded clips of `words`, and their signatures."""
        parts, speakers, count = [], [], len(signatures)
        for batch in batches:
            (templates, deviations), originals = templates_of(batch), batch.views == 0
            some = (batch.views > 0) & (batch.views <= math.ceil(_DEVIATIONS / count))
            targets = batch.targets(words)
            parts.append((templates, targets[originals], deviations[some], targets[some]))
            speakers += compress(batch.speakers, originals.tolist())
        x, self.words, noise, noise_words = map(torch.cat, zip(*parts, strict=True))
        places = {name: place for place, name in enumerate(sorted({*speakers}))}
        self.speakers = self.words.new_tensor([places[name] for name in speakers])
        self.signatures, origin = signatures, x.mean((0, 1))
        x = x - origin

        folds = self.words % _FOLDS
        sums = [moments_of(x[folds == n], noise[noise_words % _FOLDS == n]) for n in range(_FOLDS)]
        totals = [sum(parts, x.new_zeros(())) for parts in zip(*sums, strict=True)]
        dimensions = max(_DIMENSIONS * 150 // max(count, 150), _DIMENSIONS // 4)
        mean, self.matrix = whitening(totals, dimensions)
        self.mean, self.templates = origin + mean, ((x - mean) @ self.matrix).half()
        unknown = []
        for fold in folds.unique().tolist() * bool((folds != folds[0]).any()):
            mean, matrix = whitening(map(torch.sub, totals, sums[fold]), dimensions)
            unknown.append(self._unknown((x - mean) @ matrix, folds == fold))
        self._fit_rules(torch.cat(unknown) if unknown else x.new_zeros(1, 2), len(words))

    def _unknown(self, templates: Tensor, held: Tensor) -> Tensor:
        """Held words' likeness to the nearest other word, of their speaker and of the others."""
        queries = held.nonzero()[:, 0]
        queries = queries[:: math.ceil(len(queries) / _QUERIES)]
        alike = similarities(templates[queries], templates[~held])
        same = self.speakers[queries, None] == self.speakers[~held]
        words = one_hot(self.words[~held]).to(alike)
        means = [(alike * pairs) @ words / (pairs.to(alike) @ words) for pairs in (same, ~same)]
        return torch.stack([mean.nan_to_num(-torch.inf).amax(1) for mean in means], 1)

    def _fit_rules(self, unknown: Tensor, words: int) -> None:
        same = self.speakers[:, None] == self.speakers
        own = same & ~torch.eye(len(same), dtype=torch.bool, device=same.device)
        order = self.words.argsort(stable=True)
        takes = pad_sequence([*order.split(self.words.bincount().tolist())], True, -1)
        alike = similarities(*[self.templates[takes].float()] * 2)
        pairs = (
            torch.stack([own, ~same])[:, takes[..., None], takes[:, None]] & (takes >= 0)[:, None]
        )
        known = ((alike * pairs).sum(3) / pairs.sum(3))[:, takes >= 0].T[order.argsort()]
        groups = (self.speakers * words + self.words).unique(return_inverse=True)[1]
        self.own = _rules(known[:, 0], unknown[:, 0], groups)[groups]
        if same.all():
            return
        self.stranger = _rules(known[:, 1], unknown[:, 1], self.words)
        nearness = self._nearness(self.signatures)
        near, far = (nearness.where(pairs, -torch.inf).amax(1) for pairs in (own, ~same))
        near = near[near.isfinite()] if own.any() else far
        gap, variance = near.mean() - far.mean(), (near.var(correction=0) + far.var()) / 2 + 1e-3
        self.gate = torch.stack([gap.clamp(min=0) / variance, far.mean() + gap / 2])

    def _nearness(self, signatures: Tensor) -> Tensor:
        scale = self.signatures.std(0, correction=0)
        scale = scale + scale.mean() + 1e-20
        return -(torch.cdist(signatures / scale, self.signatures / scale) + 1e-3).log()


def _rules(known: Tensor, unknown: Tensor, groups: Tensor) -> Tensor:
    """Each group's slope and threshold, `(groups, 2)`, if both kinds are Gaussian. NaN is no take."""
    unknown = unknown[unknown.isfinite()] if unknown.isfinite().any() else unknown.new_zeros(1)
    spread = unknown.std(correction=0).clamp(min=_LEAST_SPREAD)
    gaps, members = known - unknown.mean(), one_hot(groups).to(known) * known.isfinite()[:, None]
    usual = ((gaps.nansum() + 2 * _GAP * spread) / (members.sum() + 2)).clamp(min=0)
    own = (gaps.nan_to_num() @ members + usual) / (members.sum(0) + 1)
    within = ((gaps - own[groups]).square().nansum() + 2 * spread**2) / (members.sum() + 2)
    slope = 2 * usual / (spread**2 + within)
    return torch.stack([slope.expand_as(own), unknown.mean() + _PLACE * own], 1)
