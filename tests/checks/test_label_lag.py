"""The rule for labels that stop, on simulated windows of 100 rows. Day 0 is a Monday."""

from zoneinfo import ZoneInfo

import pytest

from evalcore.checks.label_lag import LabelLag, LagSettings
from evalcore.checks.lag_curves import WindowLabels
from evalcore.core.calendar import DAY, HOUR, Calendar

MONDAY = 1_767_571_200  # 2026-01-05


def changes(share, runs, length=DAY, rows=100, delay=30):
    """The days on which a fault opens or ends. `share(end, now)` of a window's rows have a label. Times are days."""
    settings, lag, found = LagSettings(Calendar(length, ZoneInfo("UTC")), delay * DAY, False), LabelLag(), []
    for day in runs:
        now = round(day * DAY)
        ends = range(now - now % length, now - 20 * DAY, -length)
        windows = [
            WindowLabels(MONDAY + end - length, MONDAY + end, rows, rows * share(end / DAY, day)) for end in ends
        ]
        before, lag = lag, lag.after(MONDAY + now, windows, settings)
        found += [day] * (bool(lag.fault) != bool(before.fault))
    return found


def at_once(end, now):
    return 1


def on_weekdays(end, now):
    return end <= min(now, (now - 0.5) // 7 * 7 + 5)


def weekly(end, now):
    return end <= now // 7 * 7


def slow_tail(end, now):
    return 0.8 * (1 - 0.85 ** max(now - end, 0))


def stopping(share, stop, kept=0.0):
    def stopped(end, now):
        before = share(end, min(now, stop)) if end <= stop else 0
        return before + kept * (share(end, now) - before)

    return stopped


HEALTHY = {
    "at once": at_once,
    "after 8 days": lambda end, now: now - end >= 8,
    "on weekdays": on_weekdays,
    "weekly": weekly,
    "a third at once, the rest weekly": lambda end, now: 1 if weekly(end, now) else 1 / 3,
    "a slow tail": slow_tail,
    "never for a weekend's rows": lambda end, now: 1 <= end % 7 <= 5,
}


@pytest.mark.parametrize("name", HEALTHY)
@pytest.mark.parametrize("step", [0.5, 1, 3, 7])
def test_healthy_labels_raise_nothing_on_whatever_day_runs_begin(name, step):
    for first in range(7):
        assert changes(HEALTHY[name], [first + step * count for count in range(30)]) == []


@pytest.mark.parametrize("kept", [0, 0.02])
@pytest.mark.parametrize(("name", "within"), list(zip(HEALTHY, [2, 5, 7, 11, 5, 6, 11], strict=True)))
def test_a_stop_or_a_trickle_is_found_once(name, within, kept):
    [opened] = changes(stopping(HEALTHY[name], 42, kept), range(90))
    assert 42 < opened <= 42 + within


def test_one_of_two_sources_that_stops_is_found():
    assert changes(stopping(at_once, 20, 0.5), range(40)) == [22]


def test_a_monthly_batch_raises_nothing_where_the_delay_allows_for_it():
    assert changes(lambda end, now: end <= now // 30 * 30, range(100), delay=45) == []


def test_a_long_weekend_is_no_fault_where_weekends_are_usual():
    assert changes(lambda end, now: end <= 25 if 25 <= now < 30 else on_weekdays(end, now), range(40)) == []


def test_an_extra_run_between_weekly_runs_that_follow_weekly_loads_is_no_fault():
    assert changes(weekly, [0, 7, 14, 21, 24.4, 27, 28]) == []


def test_an_edge_that_stands_still_is_found_though_the_first_run_could_not_know():
    assert changes(stopping(at_once, 0), range(8, 20)) == [16]


@pytest.mark.parametrize(("stop", "within"), [(8, 0.3), (1, 4.6)])
def test_prompt_hourly_labels_are_missed_in_hours_once_a_whole_week_has_been_seen(stop, within):
    [opened] = changes(stopping(at_once, stop), [hour / 24 for hour in range(240)], HOUR)
    assert stop < opened <= stop + within


@pytest.mark.parametrize("is_filled", [True, False])
def test_a_fault_ends_when_labels_return_and_does_not_hide_the_next(is_filled):
    def share(end, now):
        return (end <= 20 or end > 30 or (is_filled and now > 30)) and end <= 40

    assert changes(share, range(50)) == [22, 31 if is_filled else 32, 42]


def test_labels_that_stay_later_than_before_become_usual():
    opened, ended = changes(lambda end, now: end <= 20 or now - end >= 6, range(80))
    assert opened == 22 and ended <= 36


def test_rare_labels_may_pause():
    assert changes(lambda end, now: end <= 10 or end > 20, range(30), rows=1) == []


def trickling(back):
    """Weekly batches that lose nine labels in ten from day 35 to the day `back`. What is lost never comes."""
    return lambda end, now: weekly(end, now) * (0.1 if 35 < end <= back else 1)


@pytest.mark.parametrize("hour", [0, 6.25])
@pytest.mark.parametrize("back", [56, 200])
def test_batches_that_trickle_are_one_fault_until_a_full_one_comes(hour, back):
    opened, *ended = changes(trickling(back), [day + hour / 24 for day in range(15, 100)])
    assert 42 < opened < 48 and [int(day) for day in ended] == ([63] if back == 56 else [])


def test_a_stop_does_not_end_by_being_forgotten():
    assert changes(stopping(at_once, 10), range(200)) == [12]


def test_the_figures_are_those_of_the_windows_that_they_name():
    settings, lag = LagSettings(Calendar(DAY, ZoneInfo("UTC")), 30 * DAY, False), LabelLag()
    for day in range(1, 60):
        ends = range(day, day - 14, -1)
        labels = [10 if 10 < end <= 15 or 20 < end <= 25 or end > 30 else 100 for end in ends]
        windows = [
            WindowLabels(MONDAY + (end - 1) * DAY, MONDAY + end * DAY, 100, count)
            for end, count in zip(ends, labels, strict=True)
        ]
        lag = lag.after(MONDAY + day * DAY, windows, settings)
        if lag.fault:
            assert lag.fault.labels == sum(each.labels for each in windows if each.start >= lag.fault.counted_from)
    assert (lag.fault.since, lag.fault.counted_from) == (MONDAY + 30 * DAY, MONDAY + 45 * DAY)
