"""What a run finds due, and what it leaves alone."""

import subprocess
import sys
from collections import Counter

import pandas as pd
import pytest
import sqlalchemy as sa

from support.operations import (
    FORTNIGHT,
    add_with_labels,
    assert_same_state,
    backfill,
    column,
    days,
    late_labels,
    run,
    states,
)
from support.simulation import START, binary, day
from support.workspace import SHARED_TABLES


def everything(workspace):
    return {name: workspace.read(name).to_csv() for name in (*SHARED_TABLES, "ledger", "baselines", "notifications")}


@pytest.mark.usefixtures("on_each_store")
def test_a_gap_is_filled_and_a_second_firing_writes_and_sends_nothing(workspace, rng, hook):
    rows = binary(rng, [600] * 24, auc=[0.9] * 18 + [0.6] * 6)
    add_with_labels(workspace, rows, late_labels(rows), baseline=FORTNIGHT, label_delay="4d", notify=["hook"])
    run(workspace, 17)
    run(workspace, 24)
    assert column(workspace, "window_start") == [START + days(number) for number in range(14, 24)]
    before = everything(workspace)
    assert run(workspace, 24).work_done == ""
    assert everything(workspace) == before
    assert states(hook) == ["firing"]


def test_an_unchanged_window_is_not_evaluated_again(workspace, rng):
    workspace.add(binary(rng, [100] * 8), label_delay="2d")
    run(workspace, 5)
    for now in (6, 7, 8):
        outcome = run(workspace, now)
        assert (outcome.windows, outcome.judged_again) == ({"final": 1}, 0)
    assert list(workspace.read("ledger").sort_values("window_start").settled) == [True] * 5 + [False] * 3


def test_the_window_under_way_is_not_due_and_start_moves_the_first(workspace, rng):
    workspace.add(binary(rng, [100] * 8), start=day(3))
    run(workspace, f"{day(5)}T23:59:59")
    assert column(workspace, "window_start") == [START + days(3), START + days(4)]


def test_a_backfill_of_later_windows_hides_no_earlier_ones_from_the_run(workspace, rng):
    workspace.add(binary(rng, [100] * 8))
    backfill(workspace, 4, 6, now=8)
    assert run(workspace, 8).windows == {"final": 6}


def test_a_run_dated_in_the_future_is_put_right_by_the_real_ones(workspace, rng):
    rows = binary(rng, [100] * 4)
    workspace.add(rows[:200], label_delay="2d")
    run(workspace, 20)
    workspace.save("m", rows)
    run(workspace, 4)
    assert column(workspace, "n_predictions")[:4] == [100] * 4


def test_an_empty_source_is_said_to_be(workspace, rng):
    workspace.add(binary(rng, [100])[:0])
    assert "no predictions" in workspace.run(3)


def test_a_run_with_nothing_due_loads_no_numerical_library(workspace, rng):
    rows = binary(rng, [100] * 16)
    workspace.add(rows, baseline=FORTNIGHT)
    run(workspace, 16)
    script = (
        "import sys; from evalcore_flows.cli import call; status = call(sys.argv[1:]); "
        "print(status, {'numpy', 'pandas', 'scipy', 'great_expectations'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, *workspace.command("run", "--now", day(16))[1:]]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert said.splitlines() == ["m: nothing is due", "0 set()"]


def test_the_queries_of_a_run_do_not_grow_with_its_windows(workspace, other, rng):
    rows, counts = binary(rng, [50] * 120), []

    def count(connection, *_):
        counts[-1][connection.dialect.name] += 1

    for each in (workspace, other):
        add_with_labels(each, rows, late_labels(rows), baseline=FORTNIGHT, label_delay="3d")
        run(each, 20)
    sa.event.listen(sa.Engine, "before_cursor_execute", count)
    try:
        for each, now in (workspace, 21), (other, 120), (other, 120):
            counts.append(Counter())
            run(each, now)
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", count)
    one, hundred, idle = counts
    assert hundred["duckdb"] <= one["duckdb"] + 3 and hundred["sqlite"] <= one["sqlite"] + 3
    assert idle["duckdb"] < one["duckdb"] and idle["sqlite"] < 30


CHANGES = {
    "threshold": lambda monitor: monitor["predictions"].update(threshold=0.6),
    "segments": lambda monitor: monitor.update(segments=["shop"]),
    "longer windows": lambda monitor: monitor.update(window="2d"),
    "shorter windows": lambda monitor: monitor.update(window="12h"),
    "zone": lambda monitor: monitor.update(timezone="Asia/Tokyo"),
    "kind": lambda monitor: monitor.update(
        kind="regression",
        predictions=monitor["predictions"] | {"predicted": "score", "score": None, "threshold": None},
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_definition_restates_every_window(workspace, other, rng, change):
    rows = binary(rng, [200] * 10)
    for each in (workspace, other):
        each.add(rows.assign(shop=rows.id % 2), {"predicted": None, "threshold": 0.2}, label_delay="1d")
    run(workspace, 10)
    [old] = set(column(workspace, "definition"))
    for each in (workspace, other):
        CHANGES[change](each.config["monitors"]["m"])
        run(each, "2026-01-12T01:00")
    assert_same_state(workspace, other)
    assert old not in set(workspace.read("windows").definition)
    assert run(workspace, "2026-01-12T01:00").work_done == ""


def test_windows_that_the_new_length_cannot_replace_yet_keep_their_mark(workspace, rng):
    workspace.add(binary(rng, [100] * 13))
    run(workspace, 13)
    workspace.config["monitors"]["m"]["window"] = "week"
    run(workspace, 13)
    windows = workspace.table("windows")
    assert list(windows.n_predictions) == [400, 700, 100, 100]
    assert list(windows.definition == windows.definition[0]) == [True, True, False, False]


@pytest.mark.usefixtures("on_each_store")
@pytest.mark.parametrize("rule", [{"limits": {"recall": {"min": 0.99}}}, {"false_alarms_per_year": 300}])
def test_a_changed_rule_judges_again_without_reading_rows(workspace, other, rng, rule):
    rows = binary(rng, [600] * 20, auc=[0.9] * 14 + [0.87] * 6)
    settings = {"baseline": FORTNIGHT, "limits": {"recall": {"min": 0.1}}}
    workspace.add(rows, **settings)
    run(workspace, 20)
    breaches = len(workspace.breaches())
    for each in (other, workspace):
        each.add(rows, **settings | rule)
        outcome = run(each, 20)
    assert (outcome.windows, outcome.judged_again) == ({}, 6)
    assert len(workspace.breaches()) > breaches
    assert_same_state(workspace, other)


@pytest.mark.parametrize("purged", [2, 2.5, 8])
def test_results_outlive_purged_rows(workspace, rng, purged):
    rows = binary(rng, [100] * 8)
    workspace.add(rows, label_delay="10d")
    run(workspace, 8)
    before = workspace.metrics()
    workspace.save("m", rows[rows.ts >= START + days(purged)])
    assert "Kept the stored results" in run(workspace, 8).notes[0]
    backfill(workspace, 0, 8, now=8)
    run(workspace, 30)
    pd.testing.assert_frame_equal(workspace.metrics()[:8], before)
    assert run(workspace, 30).notes == []


@pytest.mark.parametrize(
    ("old", "new", "sizes"), [("day", "week", [100] * 11 + [700]), ("week", "day", [400, 700] + [100] * 7)]
)
def test_purged_windows_keep_their_old_definition(workspace, rng, old, new, sizes):
    rows = binary(rng, [100] * 18)
    workspace.add(rows, window=old)
    run(workspace, 18)
    workspace.add(rows[rows.ts >= START + days(6)], window=new)
    run(workspace, 18)
    assert column(workspace, "n_predictions") == sizes
    assert len(set(column(workspace, "definition"))) == 2
    assert run(workspace, 18).work_done == ""


def test_a_definition_that_leaves_rows_out_is_not_taken_for_a_purge(workspace, rng):
    rows = binary(rng, [100] * 3)
    workspace.add(rows)
    run(workspace, 3)
    workspace.add(rows, {"file": workspace.save("odd", rows[1::2])})
    run(workspace, 3)
    assert column(workspace, "n_predictions") == [50] * 3


def test_rows_removed_from_a_later_window_are_a_correction(workspace, rng):
    rows = binary(rng, [100] * 3)
    workspace.add(rows)
    run(workspace, 3)
    workspace.save("m", rows.drop(range(100, 200)))
    assert run(workspace, 3).notes == []
    assert column(workspace, "n_predictions") == [100, 0, 100]
