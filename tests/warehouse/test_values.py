"""Every kind of model, and the types that labels and scores are logged in."""

import numpy as np
import pytest

from support.reference import assert_daily, multiclass_metrics, regression_metrics
from support.simulation import multiclass, regression

SCORES = {name: f"p_{name}" for name in "abc"}


def test_binary_with_weights_and_a_challenger(load, source, rows, rng):
    rows = rows.assign(weight=rng.uniform(0, 3, len(rows)), new=rng.random(len(rows)))
    found = source(load(rows), {"weight": "weight", "challenger": {"score": "new", "threshold": 0.5}}).whole()
    assert_daily(found, rows)
    assert_daily(found, rows.assign(score=rows.new, pred=(rows.new >= 0.5) * 1), prefix="challenger_")


@pytest.mark.parametrize("predicted", ["pred", None])
def test_multiclass(load, source, rng, predicted):
    rows = multiclass(rng, [60, 60], skill=1)
    found = source(load(rows), {"score": None, "scores": SCORES, "predicted": predicted}, kind="multiclass")
    assert_daily(found.whole(), rows, multiclass_metrics)


def test_regression(load, source, rng):
    rows = regression(rng, [50, 50]).assign(weight=rng.integers(0, 4, 100))
    rows.loc[::7, "label"] = rows.loc[::9, "pred"] = None
    found = source(load(rows), {"score": None, "weight": "weight"}, kind="regression")
    assert_daily(found.whole(), rows, regression_metrics)


@pytest.mark.parametrize(
    ("kind", "no", "yes", "positive"),
    [
        ("boolean", [False], [True], None),
        ("double", [0.0], [1.0], None),
        ("decimal", [0], [1], None),
        ("text", ["0", "false", "0.0"], ["1", "TRUE", " 1.0"], None),
        ("text", ["no", "No "], ["YES", "yes"], "yes"),
        ("enum", ["no"], ["yes"], "yes"),
    ],
)
def test_labels_of_any_type(load, source, rows, kind, no, yes, positive):
    def written(column):
        return [None if value != value else (yes if value else no)[at % len(no)] for at, value in enumerate(column)]

    rows["label"] = rows.label.mask(rows.id % 7 == 0)
    table = load(rows.assign(label=written(rows.label), pred=written(rows.pred)), label=kind, pred=kind)
    assert_daily(source(table, positive=positive).whole(), rows)


def test_a_label_outside_the_classes_is_counted(load, source, rows):
    labels = rows.label.map({0: "cote", 1: "spam"}).mask(rows.id < 3, "côte")
    found = source(
        load(rows.assign(label=labels)),
        {"predicted": None, "threshold": 0.5},
        classes=["cote", "spam"],
        positive="spam",
    )
    assert list(found.whole().n_unknown_labels) == [3, 0]


@pytest.mark.parametrize("kind", ["double", "text"])
def test_scores_that_are_no_numbers_are_left_out_of_ranks(warehouse, load, source, rows, kind):
    odd = [None] + ["NaN", "Infinity", "-Infinity"] * warehouse.recipe.holds_nan + ["n/a", ""] * (kind == "text")
    table = load(rows.assign(score=[*odd, *rows.score[len(odd) :]]), score=kind)
    found = source(table).whole()
    assert list(found.n_invalid_scores) == [len(odd), 0]
    assert_daily(found, rows.assign(score=rows.score.mask(rows.id < len(odd))))


@pytest.mark.parametrize("kind", ["double", "float32", "decimal"])
def test_a_score_logged_as_the_threshold_reaches_it(load, source, rows, kind):
    rows["score"] = np.where(rows.id % 3, rows.score.round(2), 0.7)
    found = source(load(rows, score=kind), {"predicted": None, "threshold": 0.7})
    assert_daily(found.whole(), rows.assign(pred=(rows.score >= 0.7) * 1))


def test_rows_with_unusable_weights_are_counted(load, source, rows):
    rows["weight"] = [None, -1.0, *[2.0] * (len(rows) - 2)]
    found = source(load(rows), {"weight": "weight"}).whole()
    assert list(found.n_invalid_weights) == [2, 0]
    assert found.accuracy[0] == pytest.approx((rows.label == rows.pred)[2:60].mean())
