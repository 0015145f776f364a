"""Calibration, on opinions whose true probabilities are known, and the finding of pauses."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import adaptive_avg_pool2d

from lipread.features.pauses import loud_parts, moving_parts
from lipread.prediction.calibration import Calibration, Opinion, norms_of
from lipread.synthetic import render_clip

WORDS = list("abcd")


def opinions(count, sharpness, random):
    """Labels drawn from softmax(sharpness · margins), with standard normal familiarities."""
    for _ in range(count):
        margins = random.normal(0, 0.4, len(WORDS))
        margins -= margins.max()
        odds = np.exp(sharpness * margins)
        label = random.choice(WORDS, p=odds / odds.sum())
        yield label, Opinion(dict(zip(WORDS, margins, strict=True)), random.normal())


def test_confidence_is_the_share_of_answers_that_are_right():
    random = np.random.default_rng(0)
    fitted, fresh = Calibration.fit([*opinions(2000, 3, random)]), [*opinions(2000, 3, random)]

    def excess(calibration):
        tops = [(label, *calibration.confidences(o.margins).items()) for label, o in fresh]
        return np.mean([sure - (word == label) for label, (word, sure), *_ in tops])

    assert fitted.sharpness == pytest.approx(3, rel=0.15)
    assert abs(excess(fitted)) < 0.04 < excess(Calibration())
    assert np.mean([fitted.accepts(o.familiarity) for _, o in fresh]) == pytest.approx(
        0.95, abs=0.03
    )


def test_a_few_right_answers_give_no_certainty():
    close = Opinion({"a": 0.0, "b": -0.05}, 0.5)
    fitted = Calibration.fit([("a", Opinion({"a": 0.0, "b": -0.6}, 0.5))] * 6)
    assert fitted.confidences(close.margins)["a"] < 0.8


@given(st.floats(0.01, 100), st.floats(-1000, 1000))
def test_an_opinion_is_free_of_a_models_units(scale, offset):
    def opinion(change):
        rows = change(np.random.default_rng(0).normal(size=(5, 4)) + 5 * np.eye(5, 4))
        *trained, new = (dict(zip(WORDS, row, strict=True)) for row in rows)
        return Opinion.of(new, norms_of(WORDS, [*zip(WORDS, trained, strict=True)], doubt=0))

    plain, changed = opinion(lambda x: x), opinion(lambda x: scale * x + offset)
    assert changed.margins == pytest.approx(plain.margins)
    assert changed.familiarity == pytest.approx(plain.familiarity)


def test_a_pause_parts_words_but_not_a_phrase_and_a_click_is_no_word():
    times = torch.arange(32_000) / 8000
    loud = sum((times > start) & (times < end) for start, end in [(0.5, 1), (1.6, 2), (3, 3.04)])
    sound = torch.randn(len(times)) * (0.001 + loud)
    spans = np.array([[0.5, 1], [1.6, 2]])
    assert np.array(loud_parts(sound, 8000, longest=1)) == pytest.approx(spans, abs=0.07)
    assert np.array(loud_parts(sound, 8000, longest=1.6)) == pytest.approx(
        np.array([[0.5, 2]]), abs=0.07
    )


def test_a_shaking_camera_is_not_speech():
    images = render_clip(0, 1, "one", 0).images.mean(-1) / 255
    rest = [*images[:1]] * 30, [*images[-1:]] * 30
    shifts = np.random.default_rng(0).normal(0, 1, (len(images) + 60, 2))
    shaken = [
        cv2.warpAffine(image, np.c_[np.eye(2), shift], (100, 75), borderMode=cv2.BORDER_REPLICATE)
        for image, shift in zip([*rest[0], *images, *rest[1]], shifts, strict=True)
    ]
    small = adaptive_avg_pool2d(torch.tensor(np.array(shaken)).float(), (24, 32))
    (word,) = moving_parts(small, torch.arange(len(small)) / 30, longest=0)
    assert 27 < word.start < word.stop < len(small) - 27
