"""Whether a take is the word that the recogniser chose, or one that was never taught."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from lipread.common.buffers import register_fitted
from lipread.corpora import Clip
from lipread.features.batches import ClipBatch
from lipread.prediction.templates import moments_of, similarities, views_of, whitening

_EXEMPLARS, _TAKES = 600, (2, 12)  # about the most that are kept; of each word by each speaker
_FOLDS, _QUERIES = 4, 32  # of the words, and the most takes of a fold that are tried
_DEVIATIONS = 400  # views whose deviations from their templates show what augmentation changes
_PRIOR = math.log(0.7 / 0.3)  # the log-odds that what is said is a known word
_PLACE = 0.42  # of the threshold between unknown and known: new takes vary more than one sitting's
_LEAST_SPREAD = 0.055  # of similarities, which a few takes understate
_SURE = 1e-4  # the least chance of either verdict


def exemplars_of(clips: Sequence[Clip]) -> list[Clip]:
    """A bounded sample: a few takes of each word by each speaker, or by some speakers."""
    words, speakers = ({getattr(clip, key) for clip in clips} for key in ("label", "speaker"))
    kept = set(sorted(speakers)[: max(_EXEMPLARS // len(words), 2)])
    groups: dict[tuple[str, str], dict[str, Clip]] = defaultdict(dict)
    for clip in sorted(clips, key=lambda clip: clip.digest):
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

    def forward(self, batch: ClipBatch, signature: Tensor, word: int) -> float:
        """The log-odds that one clip's embedded views are of a known word."""
        template = (views_of(batch).mean(0, keepdim=True).to(self.mean) - self.mean) @ self.matrix
        takes = self.words == word
        alike = similarities(template, self.templates[takes].float())[0]
        nearness, nearest = self._nearness(signature[None].to(self.mean))[0].max(0)
        theirs = self.speakers[takes] == self.speakers[nearest]
        known = _odds(alike[theirs].mean(), self.own[takes][theirs].mean(0)).sigmoid()
        if len(self.stranger):
            trained = theirs.any() * _odds(nearness, self.gate, prior=0).sigmoid()
            known = (
                _odds(alike.mean(), self.stranger[word]).sigmoid().lerp(known.nan_to_num(), trained)
            )
        return float(known.logit(_SURE))

    def fit(self, takes: Iterable[tuple[ClipBatch, Tensor]], count: int, words: list[str]) -> None:
        """From `count` embedded takes of `words`, each with its signature."""
        templates, deviations, signatures, labels, speakers = [], [], [], [], []
        for batch, signature in takes:
            views = views_of(batch)
            templates.append(views.mean(0))
            deviations.append((views - templates[-1])[-math.ceil(_DEVIATIONS / count) :])
            signatures.append(signature)
            labels.append(words.index(batch.labels[0]))
            speakers.append(batch.speakers[0])
        x, places = torch.stack(templates), {name: n for n, name in enumerate(sorted({*speakers}))}
        origin = x.mean((0, 1))
        x = x - origin
        self.words = torch.tensor(labels, device=x.device)
        self.speakers = self.words.new_tensor([places[name] for name in speakers])
        self.signatures = torch.stack(signatures).to(x)

        folds, noise = self.words % _FOLDS, torch.stack(deviations)
        sums = [moments_of(x[folds == n], noise[folds == n].flatten(0, 1)) for n in range(_FOLDS)]
        totals = [sum(parts, x.new_zeros(())) for parts in zip(*sums, strict=True)]
        mean, self.matrix = whitening(*totals)
        self.mean, self.templates = origin + mean, ((x - mean) @ self.matrix).half()
        unknown = []
        for fold in folds.unique().tolist() * bool((folds != folds[0]).any()):
            mean, matrix = whitening(*map(torch.sub, totals, sums[fold]))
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
        known = unknown.new_full((len(self.words), 2), torch.nan)
        same = self.speakers[:, None] == self.speakers
        own = same & ~torch.eye(len(same), dtype=torch.bool, device=same.device)
        for word in range(words):
            takes = (self.words == word).nonzero()[:, 0]
            alike = similarities(*[self.templates[takes].float()] * 2)
            pairs = torch.stack([own[takes][:, takes], ~same[takes][:, takes]])
            known[takes] = ((alike * pairs).sum(2) / pairs.sum(2)).T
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
    """Each group's slope and threshold, `(groups, 2)`, if both kinds are Gaussian.

    With no second take of any word, known words are taken to lie two deviations above unknown.
    """
    unknown = unknown[unknown.isfinite()] if unknown.isfinite().any() else unknown.new_zeros(1)
    spread = unknown.std(correction=0).clamp(min=_LEAST_SPREAD)
    gaps, members = known - unknown.mean(), one_hot(groups).to(known) * known.isfinite()[:, None]
    usual = ((gaps.nansum() + 2 * 2 * spread) / (members.sum() + 2)).clamp(min=0)
    own = (gaps.nan_to_num() @ members + usual) / (members.sum(0) + 1)
    within = ((gaps - own[groups]).square().nansum() + 2 * spread**2) / (members.sum() + 2)
    slope = 2 * usual / (spread**2 + within)
    return torch.stack([slope.expand_as(own), unknown.mean() + _PLACE * own], 1)


def _odds(value: Tensor, rule: Tensor, prior: float = _PRIOR) -> Tensor:
    return rule[0] * (value - rule[1]) + prior
