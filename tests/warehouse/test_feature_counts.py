"""Every warehouse counts features as pandas does."""

import logging
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from evalcore.checks.features import FeatureReference
from evalcore.job.aggregation.feature_counts import FAILED, FeatureReader
from evalcore.warehouse.feature_counts import ABOVE, BELOW, MISSING, ZERO, Bins, FeatureCounter
from evalcore.warehouse.features import with_features
from support.features import AWKWARD, REFERENCES, assert_counted, count, fingerprints_of_features, with_inputs


def test_numbers_and_categories_of_the_deduplicated_rows(load, source, rows):
    rows = with_inputs(rows)
    replaced = rows[:7].assign(ts=rows.ts[:7] - pd.Timedelta(seconds=1), amount=1e6, shop="gone")
    table = load(pd.concat([replaced, rows]))
    assert_counted(count(source(table, {"id": "id"}, features=list(REFERENCES))), rows)


def test_duplicates_that_came_after_the_plan_are_dropped(load, source, rows):
    rows = with_inputs(rows)
    opened = source(load(pd.concat([rows[:7], rows])), {"id": "id"}, features=list(REFERENCES))
    assert_counted(count(opened, repeated_ids=False), rows)


def test_more_features_than_one_statement_takes(load, source, rows):
    wide = pd.DataFrame({f"x{index}": rows.score + index if index % 2 else "a" for index in range(60)})
    windows = count(source(load(rows.join(wide)), features=list(wide)))
    assert [each.mean for each in windows[0].values()][1::2] == pytest.approx(wide[:60].iloc[:, 1::2].mean(), abs=0.005)
    assert {each.missing for each in windows[1].values()} == {0}


@pytest.mark.parametrize(
    ("column_type", "values", "kind"),
    [
        ("boolean", [True, False], "categorical"),
        ("enum", ["yes", "no"], "categorical"),
        ("uuid", [f"00000000-0000-0000-0000-00000000000{digit}" for digit in (1, 2)], "categorical"),
        ("decimal", [1.5, 2.5], "numeric"),
        ("float32", [1.5, 2.5], "numeric"),
        ("integer", [1, 3], "numeric"),
    ],
)
def test_each_type_has_a_kind(warehouse, load, source, rows, column_type, values, kind):
    opened = source(load(rows.assign(x=pd.Series([*values, None] * 40, dtype=object)), x=column_type), features=["x"])
    if (warehouse.name, column_type) == ("sqlite", "boolean"):
        pytest.skip("SQLite has no booleans")
    reference = FeatureReference(kind, 2, 0, [1, 1, 0], categories=[str(value).lower() for value in values])
    counts = count(opened, {"x": reference} if kind == "categorical" else {})[0]["x"]
    assert (counts.kind, counts.missing, counts.problem) == (kind, 20, None)
    assert counts.mean == 2 if kind == "numeric" else counts.counts == [20, 20, 0]


def test_times_and_absent_columns_are_unreadable(load, source, rows):
    opened = source(load(rows.assign(born=rows.ts.dt.date), born="date"), features=["born", "scor", "score"])
    sources = with_features(opened.sources)
    assert "has no column 'scor'" in sources.unreadable_features["scor"]
    # SQLite keeps a date as text.
    assert sources.features.get("born") == "categorical" or "holds times" in sources.unreadable_features["born"]


def test_values_that_are_no_numbers_are_missing_and_huge_ones_have_no_mean(warehouse, load, source, rows):
    odd = "NaN" if warehouse.recipe.holds_nan else None
    log = rows.assign(odd=[odd, 1.0] * 60, huge=[9e307, 9e307, 1.0] * 40, text=["1.5", "n/a"] * 60)
    opened = source(load(log, odd="double"), features=["odd", "huge", "text"])
    found = count(opened, {"text": FeatureReference("numeric", 1, 0, [1], low=0, high=2)})[0]
    assert [(each.missing, each.mean) for each in found.values()] == [(30, 1), (0, None), (30, 1.5)]
    assert "now holds text" in found["text"].problem


def test_a_column_of_ids_is_fetched_only_in_part_and_counted_whole(load, source, rows, monkeypatch):
    monkeypatch.setattr("evalcore.job.aggregation.feature_counts._MOST_NEW_CATEGORIES", 3)
    shop = np.where(rows.id % 3 == 0, AWKWARD, "user " + rows.id.astype(str))
    reference = FeatureReference("categorical", 100, 0, [100, 0], categories=[AWKWARD])
    counts = count(source(load(rows.assign(shop=shop)), features=["shop"]), {"shop": reference})[0]["shop"]
    assert (counts.counts, counts.outside, counts.commonest_unseen) == ([20, 40], 40, None)


def test_a_feature_that_the_warehouse_fails_on_leaves_the_others(warehouse, load, source, rows, caplog):
    caplog.set_level(logging.INFO, "evalcore")
    if warehouse.name not in ("duckdb", "postgresql"):
        pytest.skip("its casts do not fail")
    query = f"SELECT ts, score, pred, label, CAST(x AS INTEGER) AS x FROM {load(rows.assign(x='oops'))}"
    opened = source(None, {"query": query}, features=["x", "score"])
    found = FeatureReader(with_features(opened.sources), {}).count(opened.scan_range, [60, 60])[0]
    assert (found["x"].problem, found["x"].missing) == (FAILED, 60)
    assert "cannot read x" in caplog.text and "oops" not in caplog.text
    assert found["score"].mean == pytest.approx(rows.score[:60].mean(), abs=0.005)


def test_a_checksum_changes_with_a_value_of_its_own_window_and_part(load, source, rows):
    def checksums(rows):
        return fingerprints_of_features(source(load(rows), features=["amount", "shop", "flag"]))

    rows = with_inputs(rows).assign(flag=True)
    first, second = checksums(rows)
    assert checksums(rows[::-1]) == [first, second]
    for name, value in {"amount": -4.001, "shop": "WEB", "flag": False}.items():
        same, changed = checksums(rows.assign(**{name: rows[name].mask(rows.id == 78, value)}))
        assert (same, changed[:8] == second[:8], changed[8:] == second[8:]) == (first, name == "flag", name != "flag")


@pytest.mark.parametrize("bins", [Bins(), Bins([-1, 0, 2], -3, 4), Bins([2], 1, 2), Bins([], 0, 0), Bins([-2], -4, -2)])
def test_a_value_on_a_bound_is_in_the_right_bin(load, source, rows, bins):
    values = (rows.id % 11 - 5.0).mask(rows.id % 7 == 0)
    opened = source(load(rows.assign(x=values)), features=["x"])
    with opened.sources.connect() as session:
        [(_, [tally, _])] = FeatureCounter(session, with_features(opened.sources), opened.scan_range).by_bin(
            {"x": bins}
        )
    values, ends = values[:60], np.array([bins.low, bins.high], float)
    special = [values.isna(), values == 0, values < ends[0], values > ends[1]]
    codes = np.select(special, [MISSING, ZERO, BELOW, ABOVE], np.searchsorted(bins.edges, values, "right"))
    assert tally.counts == Counter(codes.tolist())
    assert (tally.total, min(tally.extremes), max(tally.extremes)) == (values.sum(), -5, 5)
