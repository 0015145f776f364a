"""Calibration where the true chances are known, and the verifier on synthetic words."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from lipread.corpora import Clip
from lipread.features.batches import ClipBatch, merged
from lipread.prediction.calibration import Calibration, margins_of
from lipread.prediction.templates import STEPS, Whitening, directions, similarities
from lipread.prediction.verifier import Verifier, exemplars_of

WORDS = list("abcdefgh")


def drawn(count, sharpness, random):
    """Labels drawn from softmax(sharpness · margins)."""
    for _ in range(count):
        margins = random.normal(0, 0.4, len(WORDS))
        odds = np.exp(sharpness * (margins := margins - margins.max()))
        yield random.choice(WORDS, p=odds / odds.sum()), dict(zip(WORDS, margins, strict=True))


def test_confidence_is_the_share_of_answers_that_are_right():
    random = np.random.default_rng(0)
    fitted, fresh = Calibration.fit([*drawn(2000, 3, random)]), [*drawn(2000, 3, random)]

    def excess(calibration):
        tops = [(label, *calibration.chances(margins).items()) for label, margins in fresh]
        return np.mean([sure - (word == label) for label, (word, sure), *_ in tops])

    assert fitted.sharpness == pytest.approx(3, rel=0.15)
    assert abs(excess(fitted)) < 0.04 < excess(Calibration())


def test_a_few_right_answers_give_no_certainty():
    fitted = Calibration.fit([("a", {"a": 0.0, "b": -0.6})] * 6)
    assert fitted.chances({"a": 0.0, "b": -0.05})["a"] < 0.8
    assert Calibration.fit([]) == pytest.approx(Calibration())


@given(st.floats(0.01, 100), st.floats(-1000, 1000))
def test_margins_are_free_of_a_models_units(scale, offset):
    scores = dict(zip(WORDS, np.random.default_rng(0).normal(size=8), strict=True))
    changed = {word: scale * score + offset for word, score in scores.items()}
    assert margins_of(changed, 2 * scale) == pytest.approx(margins_of(scores, 2))


def test_similarity_is_the_best_of_all_paths_in_the_band():
    first, second = torch.randn(2, STEPS, 3), torch.randn(3, STEPS, 3)

    def best_path(a, b):
        a, b = (normalize(torch.cat([x, *torch.gradient(x, dim=0)], 1), dim=1) for x in (a, b))

        @cache
        def total(i, j):
            if min(i, j) < 0 or abs(i - j) > 3:
                return 0 if i == j == -1 else -np.inf
            cosine = float(a[i] @ b[j])
            return cosine + max(total(i - 1, j - 1) + cosine, total(i - 1, j), total(i, j - 1))

        return total(STEPS - 1, STEPS - 1) / (2 * STEPS)

    expected = torch.tensor([[best_path(a, b) for b in second] for a in first])
    torch.testing.assert_close(similarities(directions(first), directions(second)), expected)


def takes_of(shapes, count, name, face):
    """Three noisy views of each take, and the speaker's signature beside each."""
    clips = []
    for word, shape in zip(WORDS, shapes, strict=False):
        for _ in range(count):
            views = shape + 0.6 * torch.randn_like(shape) + 0.1 * torch.randn(3, *shape.shape)
            batch = ClipBatch.of_views([(x, torch.arange(len(x)) / 25) for x in views])
            clips.append(replace(batch, labels=[word] * 3, speakers=[name] * 3))
    return next(merged(clips)), face + 0.1 * torch.randn(len(clips), len(face))


def accepted(verifier, batch, signatures):
    odds, _ = verifier(batch, signatures)
    return float((odds.amax(1) > 0).float().mean())


@pytest.mark.parametrize(("speakers", "takes"), [(1, 1), (1, 2), (1, 5), (4, 3)])
def test_known_words_are_kept_and_unknown_ones_rejected(speakers, takes):
    words, faces = torch.randn(16, 12, 200), torch.randn(5, 6)
    habits = words + 0.8 * torch.randn(5, *words.shape)
    taught = [takes_of(habits[n, :8], takes, str(n), faces[n]) for n in range(speakers)]
    verifier = Verifier((0.4, 0.2))
    verifier.fit([batch for batch, _ in taught], torch.cat([faces for _, faces in taught]), WORDS)
    assert accepted(verifier, *takes_of(habits[0, :8], 4, "", faces[0])) > 0.9
    most = 0.7 if takes == 1 else 0.2  # one take cannot show how alike a known word is
    assert accepted(verifier, *takes_of(habits[0, 8:], 4, "", faces[0])) < most
    if speakers > 1:
        assert accepted(verifier, *takes_of(habits[4, :8], 4, "", faces[4])) > 0.8
        assert accepted(verifier, *takes_of(habits[4, 8:], 4, "", faces[4])) < 0.3


@pytest.mark.parametrize(("scale", "offset"), [(1e5, 0), (1e-9, 0), (1, 1e4)])
def test_the_verifier_is_free_of_the_features_units(scale, offset):
    habits, faces = torch.randn(2, 8, 12, 20), torch.randn(2, 6)
    takes = [takes_of(habits[n], 2, str(n), faces[n]) for n in (0, 1, 1)]

    def odds(change):
        *batches, new = [replace(batch, x=change(batch.x)) for batch, _ in takes]
        *signatures, signature = [change(own) for _, own in takes]
        verifier = Verifier((0.4, 0.2))
        verifier.fit(batches, torch.cat(signatures), WORDS)
        return verifier(new, signature)[0]

    changed = odds(lambda x: scale * x + offset)
    torch.testing.assert_close(changed, odds(lambda x: x), atol=0.1, rtol=0)


def test_exemplars_are_bounded_and_hold_every_word():
    clips = [Clip(Path(str(n)), f"s{n % 97}", f"w{n % 50}", digest=str(n)) for n in range(20_000)]
    clips.append(Clip(Path("x"), "z", "rare", digest="x"))
    chosen = exemplars_of(clips)
    assert len(chosen) <= 1201
    assert {clip.label for clip in chosen} == {clip.label for clip in clips}


@pytest.mark.parametrize(("takes", "features"), [(40, 12), (800, 200)])
def test_a_refitted_whitening_is_nearly_one_that_never_saw_the_takes(takes, features):
    scales, held = 1 / torch.arange(1.0, features + 1), torch.arange(takes) % 4 == 0
    templates, deviations = 3 + scales * torch.randn(2, takes, STEPS, features)
    whitening, owners = (
        Whitening(templates, deviations - 3, torch.arange(takes)),
        torch.arange(takes),
    )
    rest = Whitening(templates[~held], deviations[~held] - 3, owners[: int((~held).sum())])
    assert rest.dimensions == whitening.dimensions

    def likeness(whitened):
        return similarities(*[directions(whitened[:40])] * 2)

    expected = likeness((templates - rest.mean) @ rest.matrix)
    error = (likeness(whitening.refitted(without=held)) - expected).abs().max()
    assert error < 0.01
    assert error < (likeness(whitening.of_templates()) - expected).abs().max() / 2
