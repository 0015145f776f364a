"""Word error against the edit distance, and its interval against simulation."""

from functools import cache

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.runs import array_corpus, array_manifest, refusal, train, write_manifest

from lipread.common.word_alignment import aligned, errors_and_words
from lipread.recognisers import best, pooled
from lipread.reports.statistics import interval, rate_interval
from lipread.reports.words import word_errors

WORD = st.sampled_from(["a", "b", "turn on", "NA"])


@cache
def edits(said, read):
    if not said or not read:
        return len(said) + len(read)
    changed = edits(said[1:], read[1:]) + (said[0] != read[0])
    return min(changed, edits(said[1:], read) + 1, edits(said, read[1:]) + 1)


@given(st.lists(WORD, min_size=1, max_size=7), st.lists(WORD, max_size=7))
def test_an_alignment_keeps_every_word_and_has_the_fewest_errors(said, read):
    pairs = aligned(said, read)
    assert [[word for word in side if word] for side in zip(*pairs, strict=True)] == [said, read]
    assert errors_and_words(pairs) == (edits(tuple(said), tuple(read)), len(said))


def test_errors_are_split_by_kind():
    texts = [("abcd", "axcd"), ("abcd", "abxycd"), ("abc", "")]
    figures = word_errors([("s", aligned(list(said), list(read))) for said, read in texts])
    kinds = [figures[kind] for kind in ("substitutions", "insertions", "deletions", "words")]
    assert (kinds, figures["word_error_rate"]) == ([1, 2, 3, 11], 6 / 11)


def test_the_interval_covers_the_truth_when_errors_come_by_the_sentence():
    random = np.random.default_rng(0)
    trials = random.binomial(6, random.beta(0.3, 1.2, (500, 100)))

    def coverage(find):
        return np.mean([low < 0.2 < high for low, high in map(find, trials)])

    assert 0.92 < coverage(lambda errors: rate_interval([(e, 6) for e in errors])) < 0.98
    assert coverage(lambda errors: interval([(errors.sum(), 600)])) < 0.85


def test_insertions_can_take_the_rate_past_one():
    low, high = rate_interval([(5, 2), (3, 2), (4, 2), (4, 2)])
    assert 1 < low < 2 < high


def test_several_models_vote_on_a_sentence():
    assert best(pooled([{"a b": -1.0}, {"a c": -9.0}, {"a c": -5.0}])) == "a c"
    assert best(pooled([{"a": 0.0, "b": -1.0}] * 2 + [{"a": -9.0, "b": -5.0}])) == "b"


def test_phrases_stay_whole_under_a_word_recogniser(tmp_path):
    manifest = array_manifest(tmp_path, words=["turn on", "turn off"], noise=3)
    metrics = train(manifest, tmp_path / "run")
    assert list(metrics["by_word"]) == ["turn off", "turn on"]
    assert metrics["words"] - metrics["substitutions"] == metrics["right"]


def test_sentences_are_not_taken_for_phrases(tmp_path):
    rows = [row | {"label": f"set {n} now"} for n, row in enumerate(array_corpus(tmp_path))]
    manifest = write_manifest(tmp_path / "clips.csv", rows)
    assert "model=sentences" in refusal(train, manifest, tmp_path / "run")
