"""False alarms of the check for labels that stop, and its time to notice, on simulated labels with no `labels.time`.

Run it as `python benchmarks/label_lag.py`. Only the rule is run: there is no warehouse and no store.
"""

import argparse
from statistics import median
from zoneinfo import ZoneInfo

import numpy as np

from evalcore.checks.label_lag import LabelLag, LagSettings
from evalcore.checks.lag_curves import WindowLabels
from evalcore.core.calendar import DAY, HOUR, YEAR, Calendar

START = 1_767_225_600  # 2026-01-01
DAYS = np.arange("2026-01-01", "2029-01-01", dtype="datetime64[D]")
HOLIDAYS = [
    f"{year}-{day}" for year in (2026, 2027) for day in ("01-01", "04-03", "04-06", "05-25", "08-31", "12-25", "12-28")
]
WORKDAYS = np.flatnonzero(np.is_busday(DAYS, holidays=HOLIDAYS))


def next_of(days, times):
    """The first of these days' noons after each time."""
    noons = START + np.asarray(days) * DAY + 12 * HOUR
    return noons[np.searchsorted(noons, times)]


def on_workdays(days):
    return WORKDAYS[np.searchsorted(WORKDAYS, days)]


def office_hours(rng, times):
    day, hour = divmod((times - START) // HOUR, 24)
    return np.where(np.isin(day, WORKDAYS) & (hour >= 9) & (hour < 17), times, next_of(WORKDAYS, times)) + 600


def weekly(rng, times):
    return next_of(on_workdays(range(4, 1000, 7)), times)


def monthly(rng, times):
    return next_of(on_workdays(np.flatnonzero(DAYS.astype("datetime64[M]") == DAYS)), times)


LAGS = {
    "within minutes": lambda rng, times: times + rng.exponential(300, len(times)),
    "fixed, 8 days": lambda rng, times: times + 8 * DAY,
    "log-normal, median 3 days": lambda rng, times: times + rng.lognormal(np.log(3 * DAY), 1, len(times)),
    "office hours": office_hours,
    "weekly batch": weekly,
    "a third at once, the rest weekly": lambda rng, times: np.where(
        rng.random(len(times)) < 1 / 3, times, weekly(rng, times)
    ),
    "monthly batch": monthly,
}
SIZES = {"large": (DAY, 500, 0.9), "small": (DAY, 30, 0.3), "hourly": (HOUR, 25, 0.9)}
"""A window's length, its mean rows, and the mean share of them that ever get a label."""


def faults(rng, lag_of, size, days, stop=None, kept=0.0):
    """The days on which a fault opens, with a run at the end of each window, or of every third hourly one.

    From the day `stop` on, only the share `kept` of the labels comes. The first run finds 20 days of rows.
    """
    length, mean_rows, share = size
    first = START + int(rng.integers(20, 385)) * DAY
    starts = np.arange(first - 20 * DAY, first + days * DAY, length)
    rows = rng.poisson(mean_rows * np.where(np.isin((starts // DAY + 3) % 7, (5, 6)), 0.5, 1))
    window = np.repeat(np.arange(len(starts)), rows)
    arrival = lag_of(rng, starts[window] + rng.integers(0, length, len(window))).astype(float)
    daily_share = share * rng.lognormal(0, 0.1, days + 20)
    arrival[rng.random(len(window)) > daily_share[(starts[window] - starts[0]) // DAY]] = np.inf
    if stop:
        arrival[(arrival > first + stop * DAY) & (rng.random(len(window)) >= kept)] = np.inf
    settings = LagSettings(Calendar(length, ZoneInfo("UTC")), (45 if lag_of is monthly else 30) * DAY, False)
    lag, opened = LabelLag(), []
    for now in range(first, first + days * DAY, max(length, 3 * HOUR)):
        labels = np.bincount(window[arrival <= now], minlength=len(starts))
        seen = np.column_stack([starts, starts + length, rows, labels])[
            (starts < now) & (starts >= now - settings.horizon)
        ]
        before, lag = lag, lag.after(now, [WindowLabels(*each) for each in seen[::-1].tolist()], settings)
        if lag.fault and not before.fault:
            opened.append((now - first) / DAY)
            if stop and opened[-1] > stop:
                break
    return opened


def days_to_notice(rng, lag_of, size, kept, lives):
    waits = []
    for stop in rng.uniform(40, 47, lives):
        waits.append(
            min([day - stop for day in faults(rng, lag_of, size, 95, stop, kept) if day > stop], default=np.inf)
        )
    return f"{median(waits):.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lives", type=int, default=20, help="healthy lives of 180 days for each daily row")
    parser.add_argument("--sizes", nargs="+", default=list(SIZES), choices=list(SIZES))
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    print("| Labels | Windows | False faults | Years | Days to notice: a stop | 2% go on | Half go on |")
    for size_name in arguments.sizes:
        size = SIZES[size_name]
        lives, days = (arguments.lives, 180) if size[0] == DAY else (max(arguments.lives // 10, 1), 90)
        for name, lag_of in LAGS.items():
            false = [day for _ in range(lives) for day in faults(rng, lag_of, size, days)]
            waits = [days_to_notice(rng, lag_of, size, kept, max(lives // 4, 1)) for kept in (0, 0.02, 0.5)]
            print(
                "|",
                " | ".join([name, size_name, str(len(false)), f"{lives * days * DAY / YEAR:.1f}", *waits]),
                "|",
                flush=True,
            )


if __name__ == "__main__":
    main()
