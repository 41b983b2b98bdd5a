"""How soon labels usually come, and whether the latest windows are far short of that.

Each look at the windows gives a curve: the share labelled by age. The lowest curve of the last months is what can be
counted on, whatever the weekday or the phase of a batch. A look is learned only once labels have been seen to move on
from it, so labels that stop, or slow to a trickle, do not teach that this is usual.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from evalcore.checks.lag_curves import (
    Curve,
    WindowLabels,
    age_with_most_labels,
    count_behind,
    delayed,
    envelope,
    fit_curve,
    rising,
    share_at,
)
from evalcore.core.calendar import DAY, HOUR, WEEK, Calendar

_PERIOD, _MEMORY = 30 * DAY, 120 * DAY
"""Looks are kept as one envelope for each period, and forgotten after so long."""
_LEAST_PATIENCE = 6 * HOUR
_LONG_WEEKEND = 4 * DAY + 12 * HOUR
_WEEKLY_BATCH, _MONTHLY_BATCH = WEEK + 12 * HOUR, 35 * DAY
_FAULT_Z, _SHORT_Z = 4.5, 2.0
"""The standard errors by which labels must be short to open a fault, and to keep one open or a look on trial."""
_SHORT_SHARE, _SHORT_SHARE_OF_POSITIVES = 0.7, 0.5
"""Under this part of the usual labels is far short. Positives can really become rarer, so they must fall further."""
_LEAST_RETURNED = 10
"""The windows that show a fault to be over must usually have so many labels between them."""


class LagSettings(NamedTuple):
    calendar: Calendar
    label_delay: int
    only_positives: bool

    @property
    def horizon(self) -> int:
        """The age up to which windows are looked at."""
        return self.label_delay + max(2 * WEEK, 6 * self.calendar.length)

    @property
    def short_share(self) -> float:
        return _SHORT_SHARE_OF_POSITIVES if self.only_positives else _SHORT_SHARE


@dataclass(frozen=True)
class Looks:
    """The envelope of the looks from a time on."""

    since: int
    low: Curve
    high: Curve
    hours: list[int] = field(default_factory=list)
    """The hours of the week in which runs looked."""

    def joined(self, later: "Looks") -> "Looks":
        low, high = envelope(min, [self.low, later.low]), envelope(max, [self.high, later.high])
        return Looks(self.since, low, high, sorted({*self.hours, *later.hours}))


@dataclass(frozen=True)
class Shortfall:
    """The labels of the latest windows, against the fewest that they usually have at their ages."""

    since: int
    labels: float
    usual: float
    counted_from: int = 0
    """The start of the oldest window in those figures. It is after `since` once a fault has outlasted the horizon."""


@dataclass(frozen=True)
class LabelLag:
    """What is known of a monitor's labels. Times are seconds since 1970, and lengths are seconds."""

    only_positives: bool = False
    """Which labels count. What was learned holds for no others."""
    window_length: int = 0
    usual: list[Looks] = field(default_factory=list)
    labelled_until: int = 0
    """Up to where the windows had most of their labels at the first look on trial, or else at the last one learned."""
    on_trial: Looks | None = None
    """The looks since the last that was learned."""
    was_fault: bool = False
    """Whether one of those found a fault."""
    outage: Looks | None = None
    """The looks of the last fault. They become usual only as far as another fault repeats them."""
    last_run_at: int | None = None
    shortest_step: int | None = None
    """The shortest time between two runs in which labels moved on."""
    fault: Shortfall | None = None
    last_gap: tuple[int, int] = (0, 0)
    """From the start of the latest faults to their end. Those windows have been reported, and teach nothing."""
    has_read_times: bool = False
    """Whether the past has been learned from `labels.time`."""
    has_seen_cycle: bool = False
    """Whether labels have come twice, so that the pause between two batches is known."""

    def under(self, settings: LagSettings) -> "LabelLag":
        """What still holds after an edit of the settings.

        A window's age counts from its end, so in another calendar the usual labels may come one old window later.
        """
        length = settings.calendar.length
        if self.only_positives != settings.only_positives or not self.window_length:
            return LabelLag(settings.only_positives, length)
        if self.window_length == length:
            return self
        usual = [replace(looks, low=delayed(looks.low, self.window_length)) for looks in self.usual]
        return replace(self, window_length=length, usual=usual)

    def after(
        self, now: int, windows: Sequence[WindowLabels], settings: LagSettings, by_run: bool = True
    ) -> "LabelLag":
        """The record after a look at the windows, which are youngest first.

        A look that is not `by_run` is worked out from the labels' times. Those say when a label was given, and not
        when it was loaded, so such a look does not show that loads never pause.
        """
        has_traffic = bool(windows and windows[0].rows)
        gap_start, gap_end = self.last_gap
        if not (windows := [each for each in windows if each.rows and not gap_start < each.end <= gap_end]):
            return self
        lag = replace(self, usual=[looks for looks in self.usual if now - looks.since < _MEMORY + _PERIOD])
        lag = lag._learned(now, windows, settings, by_run)
        since = lag._short_since(now, windows, settings, is_new=not self.fault)
        if not self.fault:
            since = since if has_traffic else None  # if predictions have stopped too, the volume check says so
        elif since is not None or not lag._have_returned(now, windows, settings, self.fault.since):
            since = self.fault.since
        else:
            lag = replace(lag, last_gap=(gap_start if gap_end > now - settings.horizon else self.fault.since, now))
        fault = None if since is None else lag._shortfall(now, windows, settings, since)
        last_run_at = now if by_run else self.last_run_at
        return replace(lag, fault=fault, was_fault=lag.was_fault or bool(fault), last_run_at=last_run_at)

    @property
    def floor(self) -> list[float]:
        """The lowest usual share of labelled rows, for each of `AGES`."""
        return rising(envelope(min, (looks.low for looks in self.usual)))

    @property
    def ceiling(self) -> list[float]:
        """The highest usual share at each age, up to the level that the floor rises to."""
        level = max(self.floor, default=0)
        return [min(share, level) for share in rising(envelope(max, (looks.high for looks in self.usual)))]

    def _learned(self, now: int, windows: Sequence[WindowLabels], settings: LagSettings, by_run: bool) -> "LabelLag":
        """Put the look on trial, or learn it and those on trial if the labels have kept at least half their pace."""
        curve = fit_curve(now, windows)
        look = Looks(now, curve, curve, [now % WEEK // HOUR] if by_run else [])
        on_trial = self.on_trial.joined(look) if self.on_trial else look
        level = max(filter(None, [*curve, *self.floor]), default=0)
        behind = count_behind(windows, [level] * len(windows))
        until = windows[behind].end if level and behind < len(windows) else 0
        has_moved_on = until - self.labelled_until > 0 and until - self.labelled_until >= (now - on_trial.since) / 2
        is_short = self._short_since(now, windows, settings, is_new=False) is not None
        # Labels that keep their pace for a week, though later than before, have a new lag.
        if not has_moved_on or (is_short and now - on_trial.since < WEEK):
            from_where = self.labelled_until if self.on_trial else max(until, self.labelled_until)
            return replace(self, on_trial=on_trial, labelled_until=from_where) if self.usual else self
        outage = self.outage if self.outage and now - self.outage.since < _MEMORY else None
        if self.was_fault:
            repeated = envelope(max, [outage.low, on_trial.low]) if outage else []
            outage, on_trial = on_trial, replace(look, low=envelope(min, [repeated, curve if is_short else []]))
        if self.usual and now - self.usual[-1].since < _PERIOD:
            usual = [*self.usual[:-1], self.usual[-1].joined(on_trial)]
        else:
            usual = [*self.usual, replace(on_trial, since=now)]
        step = now - self.last_run_at if by_run and self.usual and self.last_run_at is not None else None
        shortest = min(filter(None, [step, self.shortest_step]), default=None)
        return replace(
            self,
            usual=usual,
            labelled_until=until,
            on_trial=None,
            was_fault=False,
            outage=outage,
            shortest_step=shortest,
            has_seen_cycle=bool(self.usual),
        )

    def _patience(self, since: int, settings: LagSettings) -> float:
        """How much later than ever before the labels of the rows from `since` on may be.

        That is more for labels that are slow, or wait for people, and it covers the pauses that runs cannot have seen.
        """
        length, lag = settings.calendar.length, age_with_most_labels(self.floor)
        variation = max(_LEAST_PATIENCE, min(length, DAY), min(1.5 * lag, _LONG_WEEKEND - DAY), lag / 4)
        hours = sorted({hour for looks in self.usual for hour in looks.hours})
        unwatched = max(b - a for a, b in pairwise([*hours, hours[0] + WEEK // HOUR])) * HOUR if hours else WEEK
        # Once labels have moved on between two runs, a batch can be late by no more than the time between them.
        may_be_monthly = settings.label_delay > 30 * DAY or settings.calendar.local(since).day == 1
        has_one_batch = self.has_read_times and not self.has_seen_cycle  # which says nothing of when the next is due
        batch = _MONTHLY_BATCH if may_be_monthly or has_one_batch else _WEEKLY_BATCH
        unseen = max(min(unwatched, _LONG_WEEKEND), min(batch, self.shortest_step or batch))
        return max(variation, unseen - min(length, DAY))  # a day's first rows are that much older than its window

    def _short_since(
        self, now: int, windows: Sequence[WindowLabels], settings: LagSettings, is_new: bool
    ) -> int | None:
        """From where the latest windows are far short, beyond chance. A new fault must also outlast our patience."""
        floor = self.floor
        untold = [each for each in windows if each.end > self.last_gap[1]]
        if not (behind := untold[: count_behind(untold, _shares(self.ceiling, now, untold, settings))]):
            return None
        since, dispersion = behind[-1].start, _dispersion(windows[len(behind) :])
        patience, critical_z = (self._patience(since, settings), _FAULT_Z) if is_new else (0, _SHORT_Z)
        for labels, due in _running_totals(behind, _shares(floor, now - patience, behind, settings)):
            if labels < settings.short_share * due and due - labels >= critical_z * (dispersion * due) ** 0.5:
                return since
        return None

    def _have_returned(self, now: int, windows: Sequence[WindowLabels], settings: LagSettings, since: int) -> bool:
        """Whether the latest windows that are old enough for half their labels have the usual ones.

        Just after a batch, the ceiling lets young windows show that. At other times the floor lets older ones.
        """
        latest = [each for each in windows if each.end > since]
        for curve in filter(any, (self.ceiling, self.floor)):
            shares = [share * (share >= curve[-1] / 2) for share in _shares(curve, now, latest, settings)]
            totals = _running_totals(latest, shares)
            if any(due >= _LEAST_RETURNED and labels >= settings.short_share * due for labels, due in totals):
                return True
        return False

    def _shortfall(self, now: int, windows: Sequence[WindowLabels], settings: LagSettings, since: int) -> Shortfall:
        """The figures of all the windows from `since` on."""
        latest = [each for each in windows if each.end > since]
        shares = _shares(self.floor, now, latest, settings)
        usual = sum(share * each.rows for each, share in zip(latest, shares, strict=True))
        return Shortfall(since, sum(each.labels for each in latest), usual, latest[-1].start if latest else since)


def _shares(curve: Sequence[float], now: float, windows: Sequence[WindowLabels], settings: LagSettings) -> list[float]:
    """The curve's share for each window at its age. Nothing more is expected after `label_delay`."""
    return [share_at(curve, min(now - each.end, settings.label_delay)) for each in windows]


def _running_totals(windows: Sequence[WindowLabels], shares: Sequence[float]) -> Iterator[tuple[float, float]]:
    """The labels so far and those due by these shares, at each window that has any due."""
    labels = due = 0.0
    for window, share in zip(windows, shares, strict=True):
        if share:
            labels, due = labels + window.labels, due + share * window.rows
            yield labels, due


def _dispersion(windows: Sequence[WindowLabels]) -> float:
    """How many times Poisson's variance the windows' labels have, by the steps between neighbours. At least 1."""
    steps = [
        (one.labels / one.rows - other.labels / other.rows) ** 2 / (1 / one.rows + 1 / other.rows)
        for one, other in pairwise(windows)
    ]
    labels = sum(window.labels for window in windows)
    return max(sum(steps) / len(steps) * sum(each.rows for each in windows) / labels, 1) if steps and labels else 1
