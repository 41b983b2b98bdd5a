import re

import numpy as np
import pytest
import yaml
from great_expectations.expectations.expectation import (
    ColumnMapExpectation,
    ColumnPairMapExpectation,
    MulticolumnMapExpectation,
)
from pydantic import ValidationError

from evalcore.checks.data import ROW_CHECKS, DataBounds, _most_rows
from evalcore.checks.summary import WindowSummary
from evalcore.config.monitor import Monitor, OwnExpectation
from evalcore.core.errors import InputError
from evalcore.quality import built_in, expectations, suite
from support import simulation
from support.docs import ROOT, blocks

BETWEEN = "expect_column_values_to_be_between"
PAIR = "expect_column_pair_values_a_to_be_greater_than_b"
FEATURES = ["amount", "geo.city", "device age"]
OURS = {kind: each for kind, each in expectations._classes().items() if each.__module__ == built_in.__name__}


def window(profile):
    return WindowSummary(0, 0, True, {"n_predictions": 100} | profile, [], [], np.zeros((0, 0)), np.zeros((0, 0)))


def validate(windows, features=FEATURES, type=BETWEEN, **own):
    results = suite.validate(DataBounds({}, np.zeros(1)), windows, [OwnExpectation(type=type, **own)], features)
    return [result for [result] in results]


@pytest.fixture
def sent(monkeypatch):
    """The columns and checks of each validation."""
    calls, real = [], suite.failing_rows
    monkeypatch.setattr(suite, "failing_rows", lambda *request: calls.append(request) or real(*request))
    return calls


def test_the_manual_shows_each_built_in_expectation_as_it_is():
    page = (ROOT / "docs/expectations.md").read_text(encoding="utf-8")
    shown = dict(re.findall(r"^\| `(expect_\w+)` \| `\w+` \| (.*?) \|", page, re.M))
    defined = {kind: each.__fields__["description"].default for kind, each in OURS.items()}
    assert shown == {kind: description for kind, description in defined.items() if description}


def test_an_expectation_is_critical_if_its_failure_can_hold_back_the_model_checks():
    for check in ROW_CHECKS:
        assert (OURS[check.expectation]().severity == "critical") == bool(check.holds)


def test_those_that_judge_each_row_are_the_librarys_map_expectations():
    per_row = (ColumnMapExpectation, ColumnPairMapExpectation, MulticolumnMapExpectation)
    classes = expectations._classes()
    assert {kind for kind, each in classes.items() if expectations.judges_each_row(each)} == {
        kind for kind, each in classes.items() if issubclass(each, per_row)
    }


def test_the_librarys_result_is_the_verdict(workspace, rng, monkeypatch):
    def second_window_fails(columns, checks):
        assert columns["n_invalid_scores"].tolist() == [0, 1] and columns["max_invalid_scores"].min() > 1
        return {name: [1] if kind == "expect_usable_scores" else [] for name, (kind, _) in checks.items()}

    monkeypatch.setattr(suite, "failing_rows", second_window_fails)
    rows = simulation.binary(rng, [500, 500])
    workspace.add(rows.assign(score=rows.score.mask(rows.index == 999)))
    workspace.backfill(0, 2)
    assert workspace.statuses("invalid_scores") == ["ok", "breach"]


def test_a_bound_in_rows_is_the_same_as_one_in_shares():
    rows = np.arange(1.0, 3000)
    for share in (0.01, 0.07, 0.29, 1 - 0.5 / rows, 1.2):
        most = _most_rows(share, rows)
        assert (most / rows <= share).all() and ((most + 1) / rows > share).all()


@pytest.mark.parametrize("feature", FEATURES)
def test_an_expectation_about_a_feature(feature):
    column = f"{feature}.missing"
    windows = [window({}), window({column: 0.01}), window({column: 0.3})]  # the first is from before the feature
    results = validate(windows, column=column, max_value=0.05, description="It is nearly always logged")
    assert [result.passed for result in results] == [None, True, False]
    assert results[2].detail.endswith(f"{column} = 0.3. Expected: It is nearly always logged")


@pytest.mark.parametrize(
    ("own", "passed"),
    [
        ({"type": PAIR, "column_A": "amount.mean", "column_B": "amount.psi"}, [None, True]),
        (
            {"type": PAIR, "column_A": "amount.mean", "column_B": "amount.psi", "ignore_row_if": "neither"},
            [False, True],
        ),
        ({"type": "expect_column_values_to_not_be_null", "column": "amount.mean"}, [False, True]),
    ],
)
def test_an_undefined_figure_fails_only_an_expectation_about_that(own, passed):
    windows = [window({"amount.mean": mean, "amount.psi": 0.1}) for mean in (None, 5)]
    assert [result.passed for result in validate(windows, **own)] == passed


def test_no_verdict_rests_on_the_other_windows_of_a_batch():
    assert all(expectations.judges_each_row(expectations._classes()[kind]) for kind in suite._ACROSS_ROWS)
    results = validate([window({})] * 2, type="expect_column_values_to_be_unique", column="n_predictions")
    assert [(result.passed, result.detail) for result in results] == [(None, suite.NOT_ALONE)] * 2


def test_only_the_features_that_are_named_are_sent(sent):
    features = [f"f{index}" for index in range(500)]
    validate([window({f"{name}.psi": 0.1 for name in features})], features, column="f7.psi", max_value=1)
    assert set(sent[0][0]) == {"n_predictions", "f7.psi"}


def test_a_row_condition_can_read_any_column():
    windows = [window({"amount.psi": 1, "geo.city.missing": share}) for share in (0, 0.5)]
    condition = {"row_condition": "`geo.city.missing` > 0.1", "condition_parser": "pandas"}
    assert [result.passed for result in validate(windows, column="amount.psi", max_value=0.2, **condition)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("column", "hint"),
    [
        ("amount.mising", "Did you mean 'amount.missing'?"),
        ("amout.missing", "not among the `features`. Did you mean 'amount'?"),
        ("geo.city", "'geo.city.js'"),
        ("geo.cty.psi", "Did you mean 'geo.city'?"),
        ("device_age.mean", "Did you mean 'device age'?"),
        ("device age", "Did you mean 'device age.missing'?"),
        ("n_prediction", "Did you mean 'n_predictions'?"),
    ],
)
def test_an_unknown_column_gets_the_nearest(column, hint):
    source = {"file": "log.csv", "time": "ts", "predicted": "pred", "actual": "label"}

    def load_and_validate():
        Monitor(predictions=source, features=FEATURES, expectations=[{"type": BETWEEN, "column": column}])
        validate([window({})], column=column, max_value=1)

    with pytest.raises((InputError, ValidationError), match=re.escape(hint)):
        load_and_validate()


def test_the_manuals_expectations_run(workspace, rng):
    workspace.config |= yaml.safe_load(*blocks("docs/expectations.md", "yaml"))
    rows = simulation.binary(rng, [200, 200])
    workspace.save("payments", rows.assign(amount=1.5, **{"geo.city": np.where(rows.index < 350, "Oslo", None)}))
    workspace.run(2)
    [breach] = workspace.breaches(monitor="fraud").itertuples()
    assert breach.detail.startswith("city is logged failed with geo.city.missing = 0.25. Expected: The geocoder")
