import numpy as np
import pandas as pd
import pytest

from support import simulation
from support.simulation import START
from support.workspace import BASELINE


def on_day(rows, day, share=1.0):
    return ((rows.ts - START).dt.days == day) & (rows.id % 100 < share * 100)


def check(workspace, name):
    return workspace.table("checks", check_name=name).iloc[-1]


FAULTS = {
    "invalid_scores": lambda rows, bad: rows.assign(score=rows.score.mask(bad), pred=rows.pred.mask(bad, 0)),
    "score_range": lambda rows, bad: rows.assign(score=rows.score.mask(bad, -1)),
    "missing_predictions": lambda rows, bad: rows.assign(pred=rows.pred.mask(bad)),
    "unknown_labels": lambda rows, bad: rows.assign(label=rows.label.astype(str).mask(bad, "UNSURE")),
    "label_coverage": lambda rows, bad: rows.assign(label=rows.label.mask(bad)),
    "volume": lambda rows, bad: rows[~bad],
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_bad_load_opens_a_data_incident_and_holds_the_model_alert_back(workspace, rng, hook, name):
    rows = simulation.binary(rng, [2000] * 32)
    rows["label"] = rows.label.mask(on_day(rows, 31), rng.permutation(rows.label))
    workspace.add(FAULTS[name](rows, on_day(rows, 31, 0.8)), baseline=BASELINE, label_delay=0, notify=["hook"])
    workspace.run(32)
    assert list(workspace.breaches().check_name) == [name]
    assert check(workspace, "roc_auc").detail == "held back by a failed data check"
    assert [(message["kind"], message["severity"]) for message in hook.received] == [("data", "critical")]
    blocked = name not in ("volume", "label_coverage")
    assert list(workspace.table("windows").status) == ["final", "blocked" if blocked else "final"]


def test_a_held_window_is_no_evidence_against_the_next(workspace, rng):
    rows = simulation.binary(rng, [2000] * 35, [0.9] * 31 + [0.5] + [0.9] * 3)
    workspace.add(FAULTS["invalid_scores"](rows, on_day(rows, 31, 0.3)), baseline=BASELINE)
    workspace.backfill(30, 35)
    assert workspace.statuses("roc_auc") == ["ok", "unknown", "ok", "ok", "ok"]


def test_a_stray_label_is_named_and_wakes_nobody(workspace, rng):
    rows = simulation.binary(rng, [2000] * 31)
    workspace.add(FAULTS["unknown_labels"](rows, rows.index == rows.index[-1]), baseline=BASELINE)
    workspace.backfill(30, 31)
    found = check(workspace, "unknown_labels")
    assert (
        found.status == "ok" and "1 row has a label outside the classes" in found.detail and "'UNSURE'" in found.detail
    )


def test_a_fault_that_the_baseline_has_too_is_usual(workspace, rng):
    rows = simulation.binary(rng, [1000] * 36)
    workspace.add(FAULTS["unknown_labels"](rows, rng.random(len(rows)) < 0.1), baseline=BASELINE)
    workspace.backfill(30, 36)
    assert workspace.breaches().empty


def test_a_load_that_ran_twice_is_a_warning_and_the_model_is_still_watched(workspace, rng, hook):
    rows = simulation.binary(rng, [1000] * 31)
    workspace.add(pd.concat([rows, rows[on_day(rows, 30)]]), baseline=BASELINE, notify=["hook"])
    workspace.run(31)
    assert "1,000 rows have an id that was logged again" in check(workspace, "duplicate_ids").detail
    assert check(workspace, "roc_auc").status == "ok"
    assert [message["severity"] for message in hook.received] == ["warning"]


def test_bad_labels_alert_although_the_latest_windows_have_none_yet(workspace, rng, hook):
    rows = simulation.binary(rng, [1000] * 40)
    rows = FAULTS["unknown_labels"](rows, on_day(rows, 34))
    workspace.add(
        rows.assign(label=rows.label.mask((rows.ts - START).dt.days > 34)), baseline=BASELINE, notify=["hook"]
    )
    workspace.run(40)
    assert ["UNSURE" in message["summary"] for message in hook.received] == [True]


@pytest.mark.parametrize("weekend", [200, 0])
@pytest.mark.parametrize("baseline", [BASELINE, {"counts": {"tp": 670, "fn": 330, "fp": 830, "tn": 8170}}, None])
def test_quiet_weekends_are_usual_and_a_quiet_weekday_is_not(workspace, rng, weekend, baseline):
    sizes = rng.poisson(np.resize([2000] * 5 + [weekend] * 2, 60))
    sizes[57] = weekend
    workspace.add(simulation.binary(rng, sizes), baseline=baseline)
    workspace.backfill(0, 60)
    assert [(start - START).days for start in workspace.breaches(check_name="volume").window_start] == [57]


def test_quiet_nights_are_usual_across_a_change_of_clocks(workspace, rng):
    hours = pd.date_range(START, periods=24 * 75, freq="h").tz_convert("America/New_York").hour
    rows = simulation.binary(rng, rng.poisson(np.where((hours >= 8) & (hours < 20), 80, 1)), length="1h")
    workspace.add(
        rows, window="hour", timezone="America/New_York", baseline={"start": "2026-01-01", "end": "2026-02-01"}
    )
    workspace.backfill(31, 74)
    assert set(workspace.statuses("volume")) == {"ok"}


@pytest.mark.parametrize(("rows_after", "last"), [(500, "ok"), (0, "breach")])
def test_less_traffic_becomes_usual_but_silence_never_does(workspace, rng, rows_after, last):
    workspace.add(simulation.binary(rng, [2000] * 35 + [rows_after] * 45), baseline=BASELINE)
    workspace.backfill(30, 80)
    statuses = workspace.statuses("volume")
    assert (statuses[4], statuses[5], statuses[-1]) == ("ok", "breach", last)


def test_a_silence_far_longer_than_any_in_the_baseline_is_a_breach(workspace, rng):
    sizes = [300, 0, 0, 0, 300] * 8 + [0] * 15
    workspace.add(simulation.binary(rng, sizes), baseline=BASELINE)
    workspace.backfill(30, 55)
    assert workspace.statuses("volume") == ["ok"] * 19 + ["breach"] * 6


def test_an_expectation_of_the_users_own_is_stored_and_can_block(workspace, rng):
    own = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "n_predictions", "min_value": 400}}
    workspace.add(simulation.binary(rng, [500, 300]), expectations=[own | {"name": "enough rows", "blocks": True}])
    workspace.backfill(0, 2)
    assert workspace.statuses("enough rows") == ["ok", "breach"]
    assert "n_predictions = 300" in check(workspace, "enough rows").detail
    assert list(workspace.table("windows").status) == ["final", "blocked"]


@pytest.mark.parametrize(
    ("kind", "arguments", "named"),
    [
        ("expect_column_values_to_be_betwen", {"column": "n_labelled"}, "expect_column_values_to_be_between"),
        ("expect_column_mean_to_be_between", {"column": "n_labelled", "min_value": 1}, "judges each row"),
        ("expect_column_values_to_be_between", {"column": "score", "min_value": 0}, "score_min"),
        ("expect_column_values_to_be_between", {"column": "n_labelled", "least": 1}, "least"),
        ("expect_column_values_to_be_between", {"column": "n_labelled", "min_value": 2, "max_value": 1}, "min_value"),
    ],
)
def test_a_broken_expectation_is_an_error_and_not_a_breach(workspace, rng, kind, arguments, named):
    workspace.add(simulation.binary(rng, [100]), expectations=[{"type": kind, "kwargs": arguments}])
    assert named in workspace.backfill(0, 1, expect=2)


def test_the_suite_leaves_the_users_own_context_alone(workspace, rng):
    import great_expectations
    from great_expectations.data_context.data_context.context_factory import project_manager

    theirs = great_expectations.get_context(mode="ephemeral")
    workspace.add(simulation.binary(rng, [100]))
    workspace.backfill(0, 1)
    assert project_manager.get_current_project() is theirs


@pytest.mark.parametrize(("value", "lost"), [(0, "positive"), (1, "negative")])
@pytest.mark.parametrize("coverage", [1, 0.95])
def test_labels_that_are_all_of_one_class_are_a_fault_of_the_labels(workspace, rng, hook, value, lost, coverage):
    rows = simulation.binary(rng, [1000] * 32)
    rows["label"] = rows.label.mask(on_day(rows, 31), value).where(rows.id % 100 < coverage * 100)
    workspace.add(rows, baseline=BASELINE, label_delay="1d", notify=["hook"])
    workspace.run(32)
    assert list(workspace.breaches().check_name) == ["label_coverage"]
    assert check(workspace, "label_coverage").detail.startswith(f"no {lost} labels, where about")
    assert [(message["kind"], message["severity"]) for message in hook.received] == [("data", "critical")]
    assert workspace.table("metrics", metric="accuracy").value.notna().all()


def test_a_class_whose_labels_are_still_to_come_is_not_lost(workspace, rng):
    rows = simulation.binary(rng, [1000] * 32)
    rows["label"] = rows.label.mask(on_day(rows, 31) & (rows.label == 1))
    workspace.add(rows, baseline=BASELINE, label_delay="1d")
    workspace.run(32)
    assert workspace.breaches().empty


def test_small_windows_may_lack_a_class(workspace, rng):
    rows = simulation.binary(rng, [10] * 60)
    workspace.add(rows.assign(label=rows.label.mask(on_day(rows, 40) | on_day(rows, 41), 0)), baseline=BASELINE)
    workspace.backfill(30, 60)
    assert set(workspace.statuses("label_coverage")) == {"ok"}
