"""The sample of rows, and conditions on features, in every warehouse."""

import numpy as np
import pandas as pd
import pytest

from evalcore.core.causes import Condition
from evalcore.warehouse import sample
from evalcore.warehouse.conditions import ConditionWriter
from evalcore.warehouse.features import with_features
from support.scanning import labels_in
from support.simulation import START, binary, day, multiclass, regression

CLASSES = ("0", "1")


def drawn(source, classes=CLASSES, **options):
    return sample.draw_sample(with_features(source.sources), source.scan_range, classes, **options)


def test_a_small_range_comes_whole_without_duplicates_and_with_its_labels(load, source, rows):
    rows = rows.assign(x=rows.id.where(rows.id % 7 > 0) * 1.0, kind=np.where(rows.id % 3, "O'Brien", None))
    replaced = rows[:5].assign(ts=rows.ts[:5] - pd.Timedelta("1s"), x=-1.0)
    table, labels = load(pd.concat([replaced, rows]).drop(columns="label")), load(rows[["id", "label"]][10:])
    found = drawn(source(table, {"id": "id", "actual": None}, labels=labels_in(labels), features=["x", "kind"]))
    assert found.total == 120
    got, expected = found.rows.take(found.rows.scores[:, 0].argsort()), rows.sort_values("score")
    np.testing.assert_allclose(got.scores[:, 0], expected.score)
    np.testing.assert_array_equal(got.features.x, expected.x)
    np.testing.assert_array_equal(got.actual, expected.label.where(expected.id >= 10))
    assert got.features.kind.fillna("").tolist() == expected.kind.fillna("").tolist()
    np.testing.assert_array_equal(got.period, START.timestamp() + 86400 * (expected.id >= 60))


@pytest.mark.parametrize("identity", ["id", "none", "alike", "no hash"])
def test_a_large_range_is_sampled_evenly_and_the_same_each_time(load, source, rng, monkeypatch, identity):
    monkeypatch.setattr(sample, "MOST_ROWS", 600)
    rows = binary(rng, [1000, 2000], prevalence=0.4).assign(x=lambda rows: rows.id % 2)
    if identity == "alike":  # four kinds of row, whose labels differ
        rows = rows.assign(ts=rows.ts.dt.floor("D"), score=0.5, pred=1)
    if identity == "no hash":
        monkeypatch.setattr(sample, "_row_hash", lambda *_: None)
    opened = source(load(rows), {"id": "id"} if identity == "id" else {}, features=["x"])
    first, again = drawn(opened), drawn(opened)
    assert first.total == 3000
    assert len(first.rows) == pytest.approx(600, abs=80)
    means = first.windows.mean(), first.rows.features.x.mean(), first.rows.actual.mean()
    assert means == pytest.approx((2 / 3, 0.5, 0.4), abs=0.075)
    for part in ("scores", "actual", "period"):
        np.testing.assert_array_equal(getattr(first.rows, part), getattr(again.rows, part))


def test_a_missing_label_is_negative_only_after_the_delay(load, source, rows):
    labels = labels_in(load(rows[rows.label == 1][["id", "label"]]), missing="negative")
    opened = source(load(rows), {"id": "id", "actual": None}, now=day(2), labels=labels, label_delay="1d")
    found = drawn(opened)
    assert set(found.rows.actual[found.windows == 0]) == {0, 1}
    assert 0 not in found.rows.actual[found.windows == 1]


def test_other_kinds_of_model_and_rows_that_cannot_be_used(load, source, rng):
    rows = regression(rng, [20, 20]).assign(w=[-1.0, 2.0] * 20)
    rows.loc[1, "pred"] = np.nan
    found = drawn(source(load(rows), {"score": None, "weight": "w"}, kind="regression"), ()).rows
    assert (len(found), found.scores.shape[1], set(found.weight)) == (19, 0, {2})
    scores = {"score": None, "predicted": None, "scores": {name: f"p_{name}" for name in "abc"}}
    found = drawn(source(load(multiclass(rng, [20, 20])), scores, kind="multiclass"), tuple("abc")).rows
    np.testing.assert_array_equal(found.predicted, found.scores.argmax(1))
    assert set(found.actual) == {0, 1, 2}


def test_a_condition_runs_as_it_is_and_picks_the_rows_that_were_meant(load, source, warehouse, rows):
    texts = ["O'Brien", "o'brien", "100% \\ :x", None]
    numbers = ["1.5", "2.5", "NaN" if warehouse.recipe.holds_nan else None]
    rows = rows.assign(**{"the name": texts * 30, "x": numbers * 40, "order": rows.id, "flag": rows.id < 20})
    table = load(rows, x="double")
    opened = source(table, features=["the name", "x", "order", "flag"])
    sources = with_features(opened.sources)
    is_flag = Condition("flag", "in", ("true",) if sources.features["flag"] == "categorical" else (1.0,))
    cases = {
        (Condition("the name", "in", ("O'Brien",)),): 30,
        (Condition("the name", "in", (texts[0], texts[2])), Condition("order", "<=", (59.0,))): 30,
        (Condition("the name", "not in", (texts[2],)),): 60,
        (Condition("x", ">=", (2.0,)),): 40,
        (Condition("x", "is null"),): 40,
        (is_flag,): 20,
    }
    with sources.connect() as session:
        writer = ConditionWriter(sources, session.dialect, sources.features)
        written = [writer.for_the_user(session, conditions, opened.scan_range) for conditions in cases]
        plain = writer.for_the_user(session, [Condition("order", ">=", (7.0,))], opened.scan_range)
    assert plain == f"{warehouse.quoted('order')} >= 7"
    counts = [warehouse.execute(f"SELECT count(*) FROM {table} WHERE {where}")[0][0] for where in written]
    assert counts == list(cases.values())
