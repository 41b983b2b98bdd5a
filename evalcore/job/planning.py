"""The first step: look at the sources and the ledger, and list the work."""

import hashlib
import json
import time
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from evalcore.calendar import DAY, Moment
from evalcore.errors import InputError
from evalcore.job.due import Work, due_for_run, merged, windows_between, with_stale
from evalcore.job.job import Job
from evalcore.job.warming import warm_up
from evalcore.reporting import monitors
from evalcore.reporting.ledger import Stored, mark_settled, stored_windows
from evalcore.reporting.monitors import BaselineRecord
from evalcore.warehouse import survey
from evalcore.warehouse.feed import Feed, open_feed
from evalcore.warehouse.selection import Scope
from evalcore.warehouse.session import Session, connect
from evalcore.wording import counted

if TYPE_CHECKING:
    from evalcore.job.batching import Batch

_RESUMABLE_FOR = DAY


@dataclass(frozen=True)
class Plan:
    batches: list["Batch"]
    notes: list[str] = field(default_factory=list)


def baseline_source(job: Job) -> str:
    return hashlib.sha256((job.definition + job.monitor.digest("baseline")).encode()).hexdigest()[:16]


def classes_of(job: Job, feed: Feed) -> tuple[str, ...]:
    """Found once per definition and then kept, so that a stray value at night is counted and is not an error."""
    if job.store.version():
        with job.store.reading() as connection:
            state = monitors.monitor_state(connection, job.name)
        if state.definition == job.definition and state.classes is not None:
            return tuple(json.loads(state.classes))
    with connect(feed.url) as session:
        return survey.find_classes(session, feed)


class _Planner:
    def __init__(self, job: Job) -> None:
        self.job, self.calendar, self.notes = job, job.monitor.calendar, list[str]()
        self.feed = open_feed(job.monitor, job.warehouse)
        self.baseline = self._baseline()
        self.state, self.stored = monitors.MonitorState(), list[Stored]()
        if job.store.version():
            with job.store.reading() as connection:
                self.state, self.stored = (
                    monitors.monitor_state(connection, job.name),
                    stored_windows(connection, job.name),
                )

    def _baseline(self) -> BaselineRecord | None:
        job, period, record = self.job, self.job.monitor.baseline_period, None
        if job.monitor.baseline is None:
            return None
        if job.store.version():
            with job.store.reading() as connection:
                record = monitors.latest_baseline(connection, job.name)
        if record and record.frozen and record.source_digest == baseline_source(job):
            return record
        if period and period[1] > job.now:
            self.notes.append(f"The baseline period runs until {self.calendar.written(period[1])}.")
            return None
        warm_up()
        from evalcore.job.baselining import save_new_baseline

        record = save_new_baseline(job, self.feed)
        if not record.frozen:
            self.notes.append("The baseline's labels are not all in, so it is taken again on each run until they are.")
        return record

    def run_start(self, session: Session) -> int | None:
        monitor, known = self.job.monitor, self.state.runs_from
        if monitor.start:
            return self.calendar.ceiling(self.calendar.instant(monitor.start))
        if monitor.baseline_period:
            start = self.calendar.ceiling(monitor.baseline_period[1])
        elif known is not None:
            return known
        elif span := survey.time_span(session, self.feed):
            start = self.calendar.floor(span[0])
        else:
            return None
        if known is None and start <= self.job.now:
            self.runs_from = start
        return start if known is None else min(known, start)

    runs_from: int | None = None

    def fingerprints(self, session: Session, spans: Sequence[tuple[int, int]]) -> dict[int, str]:
        found: dict[int, str] = {}
        for start, end in merged(spans):
            edges = self.calendar.edges(start, end)
            scope = survey.least_care(session, self.feed, Scope(edges, self.job.now))
            found |= zip(edges, survey.fingerprints(session, self.feed, scope), strict=False)
        return found

    def is_open(self, end: int) -> bool:
        return end + self.job.monitor.delay > self.job.now

    def with_changes(self, session: Session, due: dict[int, Work], look_for_changes: bool) -> dict[int, Work]:
        """Adds the stored windows whose rows or labels changed, and the fingerprint of each window that still can."""
        job = self.job
        watched = [
            window
            for window in self.stored * look_for_changes
            if not window.settled and window.definition == job.definition and window.window_end <= job.now
            and window.window_start not in due
        ]  # fmt: skip
        spans = [window[:2] for window in watched] + [
            (each.start, each.end) for each in due.values() if self.is_open(each.end)
        ]
        prints, settled = self.fingerprints(session, spans), []
        for window in watched:
            start, end = window[:2]
            closes = not self.is_open(end)
            if prints[start] != window.fingerprint or (closes and window.status not in ("final", "no_data")):
                due[start] = Work(start, end, window.baseline_id, scan=True)
            elif closes:
                settled.append(start)
        if settled:
            with job.store.writing() as connection:
                mark_settled(connection, job.name, settled)
        return {start: replace(work, fingerprint=prints.get(start)) for start, work in due.items()}

    def with_sizes(self, session: Session, due: dict[int, Work]) -> dict[int, Work]:
        sized: dict[int, Work] = {}
        for start, end in merged([(work.start, work.end) for work in due.values()]):
            edges = self.calendar.edges(start, end)
            sizes = survey.window_sizes(session, self.feed, Scope(edges, self.job.now))
            sized |= {at: replace(due[at], rows=rows) for at, rows in zip(edges, sizes, strict=False)}
        return self._without_purged(session, sized)

    def _without_purged(self, session: Session, due: dict[int, Work]) -> dict[int, Work]:
        """Results outlive the rows that a retention policy has since removed."""
        starts = [window.window_start for window in self.stored]

        def had_more(work: Work) -> bool:
            inside = self.stored[max(bisect_left(starts, work.start + 1) - 1, 0) : bisect_left(starts, work.end)]
            return sum(window.n_predictions for window in inside if window.window_end > work.start) > work.rows

        shrunk = [start for start, work in due.items() if had_more(work)]
        span = survey.time_span(session, self.feed) if shrunk else None
        first = min(span[0], span[0] and self.calendar.floor(span[0])) if span else self.job.now
        # The window of the first row may have lost a part, but that cannot be told from rows that were put right.
        purged = {start for start in shrunk if start < first}
        if purged:
            self.notes.append(
                f"Kept the stored results of {counted(len(purged), 'window')} whose rows the source no longer has."
            )
        return {start: work for start, work in due.items() if start not in purged}

    def plan(self, session: Session, due: dict[int, Work], is_run: bool, request: str | None = None) -> Plan:
        job = self.job
        if due:
            warm_up()
        due = self.with_sizes(session, self.with_changes(session, due, look_for_changes=is_run))
        work = with_stale(due, self.stored, job.definition, job.monitor.rule, job.now)
        if not work:
            return Plan([], self.notes)
        warm_up()
        from evalcore.job.batching import make_batches

        if not self.stored and (undated := survey.undated_rows(session, self.feed)):
            self.notes.append(f"{counted(undated, 'prediction')} with no time: in no window.")
        classes = classes_of(job, self.feed)
        batches = make_batches(job, session, self.feed, classes, work, request)
        runs_from = {} if self.runs_from is None else {"runs_from": self.runs_from}
        monitors.update_monitor(
            job.store, job.name, definition=job.definition, classes=json.dumps(classes), **runs_from
        )
        return Plan(batches, self.notes)


def plan_run(job: Job) -> Plan:
    planner = _Planner(job)
    with connect(planner.feed.url) as session:
        start = planner.run_start(session)
        due = due_for_run(planner.calendar, planner.stored, job.definition, planner.baseline, start, job.now)
        return planner.plan(session, due, is_run=True)


def plan_backfill(job: Job, start: Moment, end: Moment, resume: bool = True) -> Plan:
    """The complete windows that start in [start, end), less those that an interrupted backfill has just done."""
    calendar = job.monitor.calendar
    first, last = calendar.instant(start), calendar.instant(end)
    if first >= last:
        raise InputError(f"the end, {end}, must be after the start, {start}")
    planner = _Planner(job)
    baseline_id = planner.baseline.baseline_id if planner.baseline else None
    request = hashlib.sha256(f"{first} {last} {job.definition} {baseline_id}".encode()).hexdigest()[:16]
    if resume and planner.stored:
        with job.store.reading() as connection:
            done = monitors.backfill_progress(connection, job.name, request, int(time.time()) - _RESUMABLE_FOR)
        if done is not None:
            first = done
            planner.notes.append(f"Resumed an interrupted backfill at {calendar.written(done)}.")
    windows = windows_between(calendar, first, min(calendar.ceiling(min(last, job.now)), job.now))
    with connect(planner.feed.url) as session:
        due = {at: Work(at, until, baseline_id, scan=True) for at, until in windows}
        return planner.plan(session, due, is_run=False, request=request)
