"""The fault of a monitor that can no longer read one of its features.

That says nothing of the model, which may still get the input. So it is told whatever the labels show, and whether or
not the model depends on the feature, but only as a warning about the data.
"""

from itertools import takewhile
from typing import TYPE_CHECKING

import sqlalchemy as sa

from evalcore.core.features import UNREADABLE, no_such_column
from evalcore.core.verdict import Finding
from evalcore.job.job import Job
from evalcore.store.tables import features, ledger

if TYPE_CHECKING:
    from evalcore.job.compare_with_baseline import CheckedBatch

_MOST_WINDOWS = 30
"""A fault is dated within so many of the latest windows."""
_FACTS = [("To end this", "Restore the column, or take it out of `features`. The metrics and other checks go on")]


def unreadable_features(connection: sa.Connection, job: Job, unwritten: "CheckedBatch | None") -> list[Finding]:
    """A finding for each of the monitor's features that the latest window with rows could not read."""
    if not job.monitor.features:
        return []
    problems = _stored_problems(connection, job)
    for window in unwritten.summaries if unwritten else ():
        if window.profile["n_predictions"]:
            problems[window.start] = {
                name: str(counts.problem) for name, counts in window.features.items() if counts.kind is None
            }
    starts, findings = sorted(problems, reverse=True), []
    for name in job.monitor.features:
        if unread := list(takewhile(lambda start: name in problems[start], starts)):  # noqa: B023 (used at once)
            problem = problems[unread[0]][name].rstrip(".")
            text = "is no longer in the source" if no_such_column(name) in problem else f"cannot be read: {problem}"
            findings.append(Finding(f"{UNREADABLE} {name}", "warning", f"{name} {text}", unread[-1], _FACTS))
    return findings


def _stored_problems(connection: sa.Connection, job: Job) -> dict[int, dict[str, str]]:
    """For the start of each of the latest windows with rows, why each of its unreadable features is so."""
    window, row = ledger.c, features.c
    with_rows = window.monitor == job.name, window.n_predictions > 0, window.window_end <= job.now
    latest = sa.select(window.window_start).where(*with_rows).order_by(window.window_start.desc()).limit(_MOST_WINDOWS)
    problems: dict[int, dict[str, str]] = {start: {} for start in connection.scalars(latest)}
    unread = row.monitor == job.name, row.window_start >= min(problems, default=job.now), row.kind.is_(None)
    for start, name, reason in connection.execute(sa.select(row.window_start, row.feature, row.reason).where(*unread)):
        if start in problems:
            problems[start][name] = reason
    return problems
