"""Spans of speech in streams, and the words that the scores make of them. All is synthetic."""

import math
from itertools import chain

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lipread.errors import InputError
from lipread.media import Frame
from lipread.prediction.answers import Answer, Hypotheses
from lipread.prediction.parsing import Parser, parse_whole
from lipread.prediction.timing import Timing
from lipread.segments import WORDS, MouthSource, Span
from lipread.segments.sound import SoundSegmenter
from lipread.sound.reading import RATE
from lipread.synthetic import render_clip

TIMING = Timing(shortest=0.4, longest=2.0, pause=0.0, peak=2.0)


def spans_of(segmenter, pieces):
    return [*chain.from_iterable(map(segmenter.push, pieces)), *segmenter.finish()]


def bursts(seconds, *loud):
    times = np.arange(seconds * RATE) / RATE
    level = 0.001 + sum((times > start) & (times < end) for start, end in loud)
    return (np.random.default_rng(0).normal(size=len(times)) * level).astype(np.float32)


@given(st.integers(1, 30))
def test_spans_of_sound_do_not_depend_on_its_blocks_and_a_click_is_none(blocks):
    loud = (0.5, 1), (1.6, 2), (11, 11.5)
    sound = bursts(14, *loud, (3, 3.04))
    spans = spans_of(SoundSegmenter(WORDS), np.array_split(sound, blocks))
    assert np.array(spans)[:, :2] == pytest.approx(np.array(loud), abs=0.03)


def test_a_long_stream_is_cut_right_from_a_bounded_past():
    segmenter, cuts = SoundSegmenter(WORDS), []
    for block in np.split(np.tile(bursts(5, (1, 1.5)), 60), 300):
        cuts += [segmenter.cut(span.start, span.end) for span in segmenter.push(block)]
    assert len(segmenter.times) < 70 * 50
    assert len(segmenter.samples.samples) < 75 * RATE
    assert [round(cut.bounds[0] + 0.04) for cut in cuts] == list(range(1, 300, 5))
    assert 0.9 < cuts[-1].x.var() / cuts[0].x.var() < 1.1


def test_a_steady_noise_is_one_faint_span():
    (span,) = spans_of(SoundSegmenter(WORDS), [bursts(3)])
    assert span.peak < 0.5


def mouth_spans(images):
    frames = (Frame(n / 30, image) for n, image in enumerate(images))
    return spans_of(MouthSource("whole").segmenter(), frames)


@pytest.fixture(scope="module")
def word():
    return [*render_clip(0, 1, "one", 0).images.mean(-1).astype(np.uint8)]


def test_a_shaking_camera_is_not_speech(word):
    images = [word[0]] * 30 + word + [word[-1]] * 30
    shifts = np.random.default_rng(0).normal(0, 1, (len(images), 2))
    shaken = [
        cv2.warpAffine(image, np.c_[np.eye(2), shift], (100, 75), borderMode=cv2.BORDER_REPLICATE)
        for image, shift in zip(images, shifts, strict=True)
    ]
    spans = mouth_spans(shaken)
    assert 0.9 < spans[0].start < spans[-1].end < 1.1 + len(word) / 30


def test_a_word_is_given_when_its_pause_has_lasted(word):
    segmenter, images = MouthSource("whole").segmenter(), [word[0]] * 90 + word + [word[-1]] * 30
    pushed = ((n / 30, segmenter.push(Frame(n / 30, image))) for n, image in enumerate(images))
    ((now, spans),) = [(now, spans) for now, spans in pushed if spans]
    assert WORDS.pause <= now - spans[-1].end < WORDS.pause + 0.12
    with pytest.raises(InputError, match="must be later"):
        segmenter.push(Frame(0.0, word[0]))


@pytest.mark.parametrize("gap", [3, 600])
def test_a_gap_in_the_frames_neither_stretches_nor_loses_a_word(word, gap):
    segmenter, images = MouthSource("whole").segmenter(), [word[0]] * 70 + word + [word[-1]] * 20
    times = [n / 30 + gap * (n >= 68 + len(word)) for n in range(len(images))]
    ended = filter(None, map(segmenter.push, map(Frame, times, images)))
    ((start, end),) = [segmenter.cut(spans[0].start, spans[-1].end).bounds for spans in ended]
    assert times[69] <= start < end <= times[67 + len(word)]


def test_a_mouth_that_never_rests_is_cut_all_the_same(word):
    spans = mouth_spans([word[5], word[8], word[11], word[8]] * 600)
    assert spans[-1].end > 79
    assert max(span.end - span.start for span in spans) < 31


def parsed(said, *runs, timing=TIMING):
    """`said` has the label of each stretch that is a known word. Each run comes after its pause."""

    def read(start, end):
        label = said.get((start, end))
        return Hypotheses({label or "nearest": 1.0}, 0.95 if label else 0.1, (start, end))

    parser, found = Parser(timing, read), []
    for run in runs:
        found += parser.push([Span(*span, 3) for span in run], run[-1][1] + 0.4, speaking=False)
    return [h.word(0.5) for h in found + parser.push([], math.inf, speaking=False)]


def labels(*arguments, **options):
    return [word.label for word in parsed(*arguments, **options)]


def test_the_scores_decide_whether_a_pause_parts_words():
    first, second, both = (0, 0.4), (1.0, 1.4), (0, 1.4)
    assert labels({first: "yes", second: "no"}, [first], [second]) == ["yes", "no"]
    assert labels({both: "thank you"}, [first], [second]) == ["thank you"]
    close = first, (0.65, 1.0)
    assert labels({close[0]: "yes", close[1]: "no"}, close) == ["yes", "no"]
    assert labels({close[0]: "yes", (0, 1.0): "yesterday"}, close) == ["yesterday"]
    assert labels({}, close) == [None]


def test_a_word_waits_only_if_a_taught_phrase_holds_a_pause():
    said, runs = {(0, 0.4): "yes", (0, 1.4): "yes please"}, ([(0, 0.4)], [(1.0, 1.4)])
    assert labels(said, *runs) == ["yes", None]
    assert labels(said, *runs, timing=TIMING._replace(pause=0.6)) == ["yes please"]


def test_an_answer_shows_its_gaps_and_counts_them_but_not_a_twitch():
    runs = [(0, 0.5)], [(2, 2.5)], [(4, 4.1)], [(6, 6.5)]
    answer = Answer.of("clip", parsed({(0, 0.5): "3", (6, 6.5): "4"}, *runs))
    assert (answer.label, answer.confidence) == ("3 ? 4", pytest.approx(0.95 * 0.1 * 0.95))


def test_endless_unknown_speech_is_parsed_from_a_bounded_past():
    parser = Parser(TIMING, lambda *bounds: Hypotheses({"nearest": 1.0}, 0.1, bounds))
    for second in range(200):
        parser.push([Span(second, second + 0.5, 3)], second + 0.9, speaking=False)
    assert 0 < len(parser.readings) < 20


def test_pooled_models_of_sentences_vote_on_silence():
    for chances, words in ({"bin red": 0.5, "": 0.5}, 1), ({"": 0.5, "bin red": 0.5}, 0):
        found = parse_whole(Timing(), [Span(0, 1, 3)], Hypotheses(chances, None, (0, 1)))
        assert len(found) == words


@given(st.floats(0, 1), st.lists(st.floats(0.2, 0.5), max_size=3))
def test_a_cached_take_settles_a_clip_only_as_the_parser_would(known, gaps):
    starts = np.cumsum([0, *(gap + 0.3 for gap in gaps)]).tolist()
    spans = [Span(start, start + 0.3, 3) for start in starts]
    whole = Hypotheses({"whole": 1.0}, known, (0, spans[-1].end))
    parser = Parser(TIMING, lambda *t: whole if t == whole.bounds else Hypotheses({"a": 1}, 1, t))
    assert parse_whole(TIMING, spans, whole) in (None, parser.push(spans, math.inf, False))


@given(st.lists(st.floats(0.2, 0.34), min_size=1, max_size=4), st.integers(0, 999))
def test_reading_only_what_could_win_gives_the_best_of_all_partings(gaps, seed):
    starts = np.cumsum([0, *(gap + 0.3 for gap in gaps)]).tolist()
    spans, random = [Span(start, start + 0.3, 3) for start in starts], np.random.default_rng(seed)
    bounds = [(a.start, b.end) for a in spans for b in spans if a.start <= b.start]
    every = {t: Hypotheses({"word": random.uniform(0.1, 0.69)}, 1.0, t) for t in bounds}
    lazy, informed = (Parser(TIMING, lambda *t: every[t]) for _ in range(2))
    informed.readings = dict(every)
    assert lazy.push(spans, math.inf, False) == informed.push(spans, math.inf, False)


def test_pieces_that_could_not_win_are_not_read():
    spans, read = [Span(0, 0.05, 3), Span(0.3, 0.35, 3)], []
    whole = Hypotheses({"word": 0.5}, 1.0, (0, 0.35))
    parser = Parser(TIMING, lambda *t: read.append(t) or whole)
    assert parser.push(spans, math.inf, False) == parse_whole(TIMING, spans, whole) == [whole]
    assert read == [whole.bounds]
