"""Intervals and paired tests against SciPy, enumeration and simulation."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lipread.reports.statistics import interval, mcnemar, sign_flips


@given(st.integers(0, 50), st.integers(1, 50))
def test_one_speakers_interval_is_wilsons(right, wrong):
    expected = stats.binomtest(right, right + wrong).proportion_ci(method="wilson")
    assert interval([(right, right + wrong)]) == pytest.approx(list(expected))


def test_the_interval_covers_the_truth_when_speakers_differ():
    random = np.random.default_rng(0)
    trials = random.binomial(80, random.beta(6, 4, (1000, 10)))

    def coverage(grouped):
        return np.mean([low < 0.6 < high for low, high in map(interval, map(grouped, trials))])

    assert 0.92 < coverage(lambda rights: [(right, 80) for right in rights]) < 0.98
    assert coverage(lambda rights: [(rights.sum(), 800)]) < 0.7  # clips taken as independent


@given(st.integers(0, 40), st.integers(1, 40))
def test_mcnemars_test_is_a_binomial_test(first, second):
    assert mcnemar(first, second) == pytest.approx(stats.binomtest(first, first + second).pvalue)


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=8))
def test_sign_flips_match_enumeration(gains):
    totals = np.array(list(itertools.product([-1, 1], repeat=len(gains)))) @ gains
    assert sign_flips(gains) == pytest.approx(np.mean(abs(totals) >= abs(sum(gains))))
