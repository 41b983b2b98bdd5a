"""Which windows are due, and how they are batched: pure functions of the calendar and the ledger."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from evalcore.calendar import Calendar
from evalcore.errors import InputError
from evalcore.reporting.ledger import Stored
from evalcore.reporting.monitors import BaselineRecord

MOST_WINDOWS = 600_000
"""In one run: a year of one-minute windows."""


@dataclass(frozen=True)
class Work:
    start: int
    end: int
    baseline_id: str | None
    scan: bool
    """False for a stored window that only needs judging again."""
    rows: int = 0
    fingerprint: str | None = None


def windows_between(calendar: Calendar, start: float, end: float) -> list[tuple[int, int]]:
    """Those that lie wholly inside."""
    if (end - start) / calendar.length > MOST_WINDOWS:
        raise InputError(
            f"from {calendar.written(start)} there are over {MOST_WINDOWS:,} windows. Set `start` or `window`."
        )
    return list(pairwise(calendar.edges(start, end)))


def due_for_run(
    calendar: Calendar,
    stored: Sequence[Stored],
    definition: str,
    baseline: BaselineRecord | None,
    start: int | None,
    now: int,
) -> dict[int, Work]:
    """Complete windows that are not stored, or not under this definition and baseline."""
    baseline_id, applies_from = (baseline.baseline_id, baseline.applies_from) if baseline else (None, None)
    spans, covered = [], start
    for window in stored:
        if covered is not None and window.window_start > covered:
            spans.append((covered, window.window_start))
        superseded = window.baseline_id != baseline_id and (applies_from is None or window.window_start >= applies_from)
        if window.definition != definition or superseded:
            spans.append((calendar.floor(window.window_start), calendar.ceiling(window.window_end)))
        covered = None if covered is None else max(covered, window.window_end)
    if covered is not None:
        spans.append((calendar.floor(covered), now))
    return {
        first: Work(first, last, baseline_id, scan=True)
        for low, high in merged(spans)
        for first, last in windows_between(calendar, low, min(high, now))
    }


def merged(spans: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    return joined


def with_stale(due: Mapping[int, Work], stored: Sequence[Stored], definition: str, rule: str, now: int) -> list[Work]:
    """In time order: the due windows, and the stored ones whose verdicts are or will be out of date."""
    alike = [window for window in stored if window.definition == definition and window.window_end <= now]
    first = min([*due, *[window.window_start for window in alike if window.judged_by != rule]], default=now)
    again = {
        window.window_start: Work(window.window_start, window.window_end, window.baseline_id, scan=False)
        for window in alike
        if window.window_start >= first
    }
    return [work for _, work in sorted((again | dict(due)).items())]


def batches(work: Sequence[Work], most_rows: int, most_windows: int, cut: int | None) -> Iterator[list[Work]]:
    """Runs of neighbouring windows with one baseline, of bounded size, and never across `cut`."""
    batch: list[Work] = []
    rows = 0
    for each in work:
        if batch and (
            (each.start, each.baseline_id) != (batch[-1].end, batch[-1].baseline_id)
            or rows + each.rows > most_rows
            or len(batch) == most_windows
            or (cut is not None and batch[-1].start < cut <= each.start)
        ):
            yield batch
            batch, rows = [], 0
        batch.append(each)
        rows += each.rows
    if batch:
        yield batch
