"""Advice on simulated changes of each kind. Every period has a random effect, as real days have."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax
from sklearn.metrics import recall_score, roc_auc_score

from evalcore.core.causes import Cause, Change, Condition, Share
from evalcore.diagnosis.advice import advise, is_restored
from evalcore.diagnosis.measures import ROC_AUC
from evalcore.diagnosis.rows import Rows

DAY = 86400
NORTH = (Condition("region", "in", ("north",)),)


def simulate(rng, kind, days, *, rows=500, first=0, shift=0.0, scale=1.0, noise=0.0, prior=0.0, spread=0.1):
    """The model's log-odds or prediction are off by `shift` and `scale`; `noise` and `prior` change the labels."""
    day = np.repeat(np.arange(days), rows)
    n, shift = len(day), np.broadcast_to(shift, days)[day]
    effect, lost = rng.normal(0, spread, days)[day], rng.random(n) < np.broadcast_to(noise, days)[day]
    if kind == "regression":
        signal = rng.normal(10, 2, n)
        actual = np.where(lost, rng.permutation(signal), signal) + effect + rng.normal(0, 1, n)
        classes, scores, predicted = 0, np.empty((n, 0)), scale * signal + shift
    else:
        classes = 2 if kind == "binary" else 4
        usual = np.array([0, -1.0, -0.5, 0])[:classes]
        second = np.eye(classes)[1]
        actual = (usual + np.outer(prior + effect, second) + rng.gumbel(size=(n, classes))).argmax(1)
        seen = np.where(lost, rng.permutation(actual), actual)
        odds = 1.2 * (1.2 * np.eye(classes)[seen] + rng.normal(size=(n, classes))) + usual
        scores = softmax(scale * odds + np.outer(shift + rng.normal(0, spread, days)[day], second), axis=1)
        predicted, scores = scores.argmax(1), scores[:, 1:] if classes == 2 else scores
    features = pd.DataFrame(index=range(n))
    return Rows(features, classes, scores, predicted * 1.0, actual * 1.0, np.ones(n), (first + day + 1) * DAY)


def case(kind, seed=0, days=14, rows=500, spread=0.1, **change):
    rng, common = np.random.default_rng(seed), {"rows": rows, "spread": spread}
    return simulate(rng, kind, 28, **common), simulate(rng, kind, days, first=28, **common, **change)


def action(advice):
    return advice and advice.action


def actions(kind, seeds, view=lambda rows: rows, costs=None, **change):
    return Counter(action(advise(*map(view, case(kind, seed, **change)), [], costs=costs)) for seed in range(seeds))


def classes_only(rows):
    return replace(rows, scores=rows.scores[:, :0])


def margins(rows):
    return replace(rows, scores=100 * (logit(rows.scores) if rows.n_classes == 2 else np.log(rows.scores)))


CHANGES = [
    ("binary", {"shift": -1}, "move_threshold"),
    ("binary", {"shift": 1}, "move_threshold"),
    ("binary", {"shift": -1.5, "costs": (1, 1)}, "move_threshold"),
    ("binary", {"prior": 1.5, "costs": (1, 1)}, "move_threshold"),
    ("binary", {"shift": -1, "view": margins}, "move_threshold"),
    ("binary", {"shift": [0] * 8 + [-2] * 6}, "move_threshold"),
    ("binary", {"scale": 4}, "recalibrate"),
    ("binary", {"prior": 1.2}, "recalibrate"),
    ("binary", {"prior": -1.2}, "recalibrate"),
    ("binary", {"noise": 0.25}, "retrain"),
    ("binary", {"noise": 0.25, "costs": (1, 5)}, "retrain"),
    ("binary", {"noise": 0.25, "shift": -1}, "retrain"),
    ("binary", {"noise": 0.25, "view": classes_only}, "retrain"),
    ("binary", {"shift": -1, "view": classes_only}, None),
    ("binary", {"noise": [0.6] * 5 + [0] * 9}, None),
    ("multiclass", {"shift": 2}, "recalibrate"),
    ("multiclass", {"scale": 4}, "recalibrate"),
    ("multiclass", {"shift": 2.5, "view": margins}, "recalibrate"),
    ("multiclass", {"noise": 0.25}, "retrain"),
    ("multiclass", {"noise": 0.25, "view": classes_only}, "retrain"),
    ("regression", {"shift": 1}, "recalibrate"),
    ("regression", {"scale": 1.5, "shift": -5}, "recalibrate"),
    ("regression", {"noise": 0.1}, "retrain"),
    ("regression", {"noise": 1}, "retrain"),
]


@pytest.mark.parametrize(("kind", "change", "expected"), CHANGES)
def test_each_change_gets_its_advice(kind, change, expected):
    assert actions(kind, 3, **change) == {expected: 3}


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize(("days", "rows", "spread"), [(14, 200, 0.5), (1, 200, 0.5), (14, 20, 0.0)])
def test_a_healthy_model_seldom_gets_advice(kind, days, rows, spread):
    assert actions(kind, 40, days=days, rows=rows, spread=spread)[None] >= 38


def test_a_threshold_that_was_always_costly_is_no_change():
    assert actions("binary", 3, costs=(1, 20)) == {None: 3}


def test_the_threshold_restores_the_operating_point_and_its_gain_is_of_later_periods():
    baseline, current = case("binary", shift=-1, rows=2000, spread=0)
    advice = advise(baseline, current, [])
    assert advice.threshold == pytest.approx(expit(-1), abs=0.02)
    assert f"from 0.5 to {advice.threshold}," in advice.summary
    later = current.take(current.period > 35 * DAY)
    assert advice.measure == "recall"
    assert advice.gain.before == pytest.approx(recall_score(later.actual, later.predicted))
    assert advice.gain.now == pytest.approx(recall_score(later.actual, later.scores[:, 0] >= advice.threshold))


def test_the_cheapest_threshold_is_near_the_bayes_one():
    advice = advise(*case("binary", shift=-1.5, rows=3000, spread=0), [], costs=(1, 3), threshold=0.5)
    assert logit(advice.threshold) == pytest.approx(logit(1 / 4) - 1.5, abs=0.3)
    assert advice.measure == "cost of 1,000 rows"
    assert advice.gain.now < advice.gain.before


def test_a_threshold_that_fails_on_the_later_periods_is_not_advised():
    assert advise(*case("binary", shift=[-1.5] * 7 + [-3] * 7, spread=0), []) is None


def test_a_fall_that_has_waned_is_advised_on_as_it_is_now():
    advice = advise(*case("binary", shift=[-6] * 7 + [-0.7] * 7, rows=2000, spread=0), [])
    assert advice.threshold == pytest.approx(expit(-0.7), abs=0.03)


def test_one_period_claims_no_gain():
    advice = advise(*case("binary", days=1, rows=3000, shift=-1.5), [])
    assert (advice.action, advice.gain) == ("move_threshold", None)
    assert "not tested on a later one" in advice.summary


def test_weights_decide():
    baseline, current = case("regression")
    off = np.arange(len(current)) % 2 == 0
    current = replace(current, predicted=current.predicted + 2 * off)
    assert advise(baseline, replace(current, weight=np.where(off, 0.001, 1)), []) is None
    advice = advise(baseline, replace(current, weight=np.where(off, 1, 0.001)), [])
    assert float(advice.summary.split()[4]) == pytest.approx(2, abs=0.15)


def test_the_weighted_auc_is_scikit_learns():
    rows = case("binary", days=1)[1]
    rows = replace(rows, weight=np.random.default_rng(0).exponential(size=len(rows)))
    expected = roc_auc_score(rows.actual, rows.scores[:, 0], sample_weight=rows.weight)
    assert 1 - ROC_AUC.losses(rows).mean == pytest.approx(expected)


def test_a_broken_input_is_repaired_whatever_else_is_wrong_and_before_labels():
    baseline, current = case("binary", noise=0.5)
    worse = Cause("slice", NORTH, metric="roc_auc", inside=Change(0.9, 0.6))
    broken = Cause("input", feature="age", symptom="missing", rows=Change(0, 0.23))
    advice = advise(baseline, current, [worse, replace(broken, metric="roc_auc", share=Share(0.3, 0.2, 0.4))])
    assert (advice.action, advice.feature) == ("repair_input", "age")
    assert "missing in 23% of rows (0% before), which accounts for 30% of the change in ROC AUC" in advice.summary
    unlabelled = replace(current, actual=current.actual * np.nan)
    assert action(advise(baseline, unlabelled, [broken])) == "repair_input"
    assert advise(baseline, unlabelled, []) is None


def test_a_slice_is_retrained_even_if_the_whole_hardly_moved_or_the_baseline_is_gone():
    baseline, current = case("binary")
    for before in (baseline, baseline.take(baseline.period < 0)):
        advice = advise(before, current, [Cause("slice", NORTH, metric="roc_auc", inside=Change(0.9, 0.6))])
        assert advice.action == "retrain"
        assert "ROC AUC went from 0.900 to 0.600" in advice.summary


def test_a_fall_in_all_rows_is_no_reason_to_retrain_and_neither_is_a_slice_that_has_recovered():
    everywhere = Cause("slice", metric="recall", inside=Change(0.6, 0.3))
    assert advise(*case("binary", shift=[-1.5] * 7 + [-3] * 7, spread=0), [everywhere]) is None
    assert advise(*map(classes_only, case("binary", shift=-1)), [everywhere]) is None
    assert advise(*case("binary", noise=[0.6] * 5 + [0] * 9), [replace(everywhere, where=NORTH)]) is None


def test_a_model_is_restored_only_if_both_classes_show_it_and_whatever_their_shares():
    baseline, current = case("binary", prior=1.5)
    assert is_restored(baseline, current, (1, 5))
    assert not is_restored(baseline, current.take(current.actual == 0), None)


def test_reversed_scores_are_not_recalibrated():
    baseline, current = case("binary")
    advice = advise(baseline, replace(current, scores=1 - current.scores, predicted=1 - current.predicted), [])
    assert "worse than chance" in advice.summary


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_degenerate_rows_raise_nothing(kind):
    baseline, current = case(kind, rows=100)
    constant = replace(current, scores=current.scores * 0 + 0.25, predicted=current.predicted * 0)
    assert action(advise(baseline, constant, [])) == "retrain"
    assert advise(baseline, current.take(np.arange(5)), []) is None
    assert advise(baseline, replace(current, scores=current.scores * np.nan), []) is None
    assert action(advise(replace(baseline, period=baseline.period * 0), constant, [])) == "retrain"
    for costs in (None, (0, 1)):
        assert action(advise(baseline, replace(current, actual=current.actual * 0), [], costs=costs)) != "repair_input"


if __name__ == "__main__":  # the counts in the manual
    for kind, change, expected in CHANGES:
        print(kind, change, expected, dict(actions(kind, 40, **change)))
    for kind in ("binary", "multiclass", "regression"):
        for days, rows, spread in [(14, 500, 0.1), (14, 200, 0.5), (14, 20, 0.0), (1, 200, 0.5)]:
            print(kind, "healthy", days, rows, dict(actions(kind, 200, days=days, rows=rows, spread=spread)))
