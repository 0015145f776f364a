"""The estimators as a data scientist uses them."""

import pickle

import numpy as np
import pytest
import sklearn
import torch
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import (
    check_classifiers_classes,
    check_classifiers_train,
    check_estimator,
)

from diffnet.estimators import DiffusionClassifier, DiffusionForecaster, DiffusionImputer


def small(**options):
    return DiffusionClassifier(**{"filters": 192, "steps": 15, "random_state": 0} | options)


def bumps(count, seed):
    """Ragged series whose class is only in the order of two bumps, with their times."""
    random, series, times = np.random.default_rng(seed), [], []
    for number in range(count):
        clock = np.sort(random.choice(60, random.integers(30, 60), replace=False))
        bump = np.exp(-np.square((clock[:, None] - [15, 45]) / 5))[:, :: 1 - 2 * (number % 2)]
        values = bump + random.normal(0, 0.2, bump.shape)
        series.append(np.where(random.random(bump.shape) < 0.2, np.nan, values))
        times.append(1.7e9 + clock / 4)
    return series, np.resize(["early", "late"], count), times


def oscillator(count, frames, seed):
    """A second-order autoregression with unit noise, and a noisy copy of it."""
    random, x = np.random.default_rng(seed), np.zeros((count, frames + 50))
    for t in range(2, frames + 50):
        x[:, t] = 1.6 * x[:, t - 1] - 0.9 * x[:, t - 2] + random.normal(size=count)
    return np.stack([x, 100 * (x + random.normal(size=x.shape)) + 1e6], -1)[:, 50:]


@pytest.fixture(scope="module")
def classifier():
    return small(steps=40).fit(*bumps(20, 0))


def test_it_reads_ragged_timed_series_with_gaps(classifier):
    series, labels, times = bumps(40, 1)
    assert classifier.score(series, labels, times=times) > 0.95
    together = classifier.predict_proba(series, times)
    copy = pickle.loads(pickle.dumps(classifier))
    np.testing.assert_allclose(
        copy.predict_proba(series[7:8], times[7:8]), together[7:8], atol=1e-4
    )
    padded = np.r_[series[7], np.full((30, 2), np.nan)]
    later = np.r_[times[7], times[7][-1] + np.arange(1, 31)]
    np.testing.assert_allclose(copy.predict_proba([padded], [later]), together[7:8], atol=1e-4)


def test_units_change_no_answer_and_no_global_generator_moves(classifier):
    def converted(series, labels, times):
        return [x * [1e-4, 1e4] + 1e4 for x in series], labels, [60 * t for t in times]

    state = torch.get_rng_state()
    other = small(steps=40).fit(*converted(*bumps(20, 0)))
    assert torch.get_rng_state().equal(state)
    expected = classifier.predict_proba(*bumps(10, 1)[::2])
    np.testing.assert_allclose(
        other.predict_proba(*converted(*bumps(10, 1))[::2]), expected, atol=0.02
    )


def test_labels_that_mean_nothing_get_no_confidence():
    x = np.random.default_rng(0).normal(size=(120, 20))
    model = small(steps=40).fit(x[:60], np.arange(60) % 2)
    assert model.predict_proba(x[60:]).max(1).mean() < 0.65


def test_times_go_through_model_selection():
    series, labels, times = bumps(12, 0)
    with sklearn.config_context(enable_metadata_routing=True):
        assert cross_val_score(small(), series, labels, cv=2, params={"times": times}).min() > 0.8


def test_a_pipeline_of_imputer_and_classifier_is_searched():
    x = np.concatenate([oscillator(6, 12, 0), oscillator(6, 12, 1) + 3000])
    x[::2, 5] = np.nan
    pipeline = make_pipeline(DiffusionImputer(order=2, rounds=0), small())
    search = GridSearchCV(pipeline, {"diffusionclassifier__hidden": [2]}, cv=2, error_score="raise")
    assert search.fit(x, np.arange(12) // 6).best_score_ > 0.8


@pytest.mark.parametrize(
    ("series", "times", "message"),
    [
        ([np.ones((5, 3))], [np.arange(5)], "series 0 has 3 features, not 2"),
        ([np.ones((5, 2)), np.ones((0, 2))], None, "series 1: .*0 sample"),
        ([np.full((5, 2), np.inf)], [np.arange(5)], "series 0: .*infinity"),
        ([np.ones((5, 2))], None, "fitted with times"),
        ([np.ones((5, 2))], [np.arange(4)], "5 frames but times of shape"),
        ([np.ones((3, 2))], [[0, 1, 1]], "in series 0 they do not"),
        ([], None, "no series"),
    ],
)
def test_bad_input_is_named(classifier, series, times, message):
    with pytest.raises(ValueError, match=message):
        classifier.predict(series, times)


def test_one_frame_a_blank_series_and_a_vast_gap_have_answers(classifier):
    series = [np.ones((1, 2)), np.full((9, 2), np.nan), np.eye(2)]
    probabilities = classifier.predict_proba(series, [[0], np.arange(9), [0, 1e15]])
    np.testing.assert_allclose(probabilities.sum(1), 1)


def test_forecasts_come_near_the_true_model_and_their_intervals_cover():
    model, x = DiffusionForecaster(order=4, random_state=0), oscillator(300, 25, 1)
    model.fit(oscillator(1, 600, 0)[0])
    ideal = x[..., 0].copy()
    for t in range(20, 25):
        ideal[:, t] = 1.6 * ideal[:, t - 1] - 0.9 * ideal[:, t - 2]
    error = model.predict(x[:, :20], ahead=5)[..., 0] - x[:, 20:, 0]
    assert np.mean(error**2) < 1.1 * np.mean((ideal - x[..., 0])[:, 20:] ** 2)
    lower, upper = model.predict_interval(x[:, :20], ahead=5)
    assert 0.85 < np.mean((lower < x[:, 20:]) & (x[:, 20:] < upper)) < 0.95
    ragged = model.predict([x[0, :9], x[1, :20]], ahead=2)
    np.testing.assert_allclose(ragged[0], model.predict(x[0, :9], ahead=2))
    assert model.score(x) > model.score(x[:, np.random.default_rng(0).permutation(25)])


def test_the_imputer_learns_from_gapped_series_alone():
    x = oscillator(20, 40, 0)
    missing = np.random.default_rng(0).random(x.shape) < 1 / 3
    gapped, frames = np.where(missing, np.nan, x), np.arange(40)
    imputer = DiffusionImputer(order=3, rounds=6, random_state=0)
    filled = imputer.fit_transform(gapped)
    np.testing.assert_array_equal(filled[~missing], x[~missing])
    pairs = zip(x[..., 0], ~missing[..., 0], strict=True)
    lines = np.array([np.interp(frames, frames[known], one[known]) for one, known in pairs])
    assert np.std((filled - x)[..., 0]) < 0.6 * np.std(lines - x[..., 0])
    lower, upper = imputer.transform_interval(gapped)
    assert 0.85 < np.mean(((lower < x) & (x < upper))[missing]) < 0.95


def test_dropped_frames_with_dates_are_the_same_as_missing_ones():
    x, dates = oscillator(1, 80, 0)[0], np.datetime64("2020-01-01") + np.arange(80)
    kept = np.r_[True, np.random.default_rng(0).random(78) < 0.6, True]
    options = {"order": 2, "rounds": 1, "random_state": 0}
    timed = DiffusionForecaster(**options).fit(x[kept], times=dates[kept])
    gapped = np.where(kept[:, None], x, np.nan)
    assert timed.dt_ == 86_400
    expected = DiffusionForecaster(**options).fit(gapped).predict(gapped, ahead=3)
    np.testing.assert_allclose(timed.predict(x[kept], dates[kept], ahead=3), expected)


# A table is one series to these two, so its rows are neither independent nor in any order.
IN_TIME = dict.fromkeys(
    ["check_methods_sample_order_invariance", "check_methods_subset_invariance"], "rows are frames"
)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    ("estimator", "excused"),
    [
        (
            small(filters=16, steps=1, hidden=1),
            {"check_classifiers_train": "run below", "check_classifiers_classes": "run below"},
        ),
        (DiffusionImputer(order=1, rounds=1), {}),
        (DiffusionForecaster(order=1, rounds=1), IN_TIME),
    ],
    ids=["classifier", "imputer", "forecaster"],
)
def test_scikit_learns_checks(estimator, excused):
    results = check_estimator(estimator, expected_failed_checks=excused, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize("check", [check_classifiers_classes, check_classifiers_train])
def test_scikit_learns_checks_that_need_training(check):
    check("DiffusionClassifier", small(steps=20, hidden=1))
