"""What is kept of each monitor as a whole: its state, its baselines and its unfinished backfills."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from evalcore.reporting.store import Store
from evalcore.reporting.tables import backfills, baselines, monitors


@dataclass(frozen=True)
class MonitorState:
    revision: int = 0
    """Counts the writes of its windows."""
    definition: str | None = None
    classes: str | None = None
    """As JSON; found once under that definition."""
    runs_from: int | None = None
    last_run_at: int | None = None
    last_error: str | None = None
    silenced_until: int | None = None
    silence_reason: str | None = None


@dataclass(frozen=True)
class BaselineRecord:
    number: int
    baseline_id: str
    source_digest: str
    description: str
    frozen: bool
    taken_at: int
    applies_from: int | None
    """Earlier windows keep the baseline that they were stored with."""


def fields_of(kind: type, table: sa.Table) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*[table.c[name] for name in kind.__annotations__])


def monitor_state(connection: sa.Connection, monitor: str) -> MonitorState:
    row = connection.execute(fields_of(MonitorState, monitors).where(monitors.c.monitor == monitor)).first()
    return MonitorState(*row or ())


def update_monitor(store: Store, monitor: str, **values: Any) -> None:
    with store.lock(f"{monitor}.state"), store.writing() as connection:
        if not connection.execute(monitors.update().where(monitors.c.monitor == monitor).values(values)).rowcount:
            connection.execute(monitors.insert().values(monitor=monitor, revision=0, **values))


def latest_baseline(connection: sa.Connection, monitor: str) -> BaselineRecord | None:
    select = fields_of(BaselineRecord, baselines).where(baselines.c.monitor == monitor)
    row = connection.execute(select.order_by(baselines.c.number.desc()).limit(1)).first()
    return BaselineRecord(*row) if row else None


def baseline_content(connection: sa.Connection, monitor: str, baseline_id: str) -> str | None:
    ours = baselines.c.monitor == monitor, baselines.c.baseline_id == baseline_id
    content: str | None = connection.scalar(sa.select(baselines.c.content).where(*ours).limit(1))
    return content


def save_baseline(connection: sa.Connection, monitor: str, record: BaselineRecord, content: str) -> None:
    connection.execute(baselines.delete().where(baselines.c.monitor == monitor, baselines.c.number == record.number))
    connection.execute(baselines.insert().values(monitor=monitor, content=content, **vars(record)))


def backfill_progress(connection: sa.Connection, monitor: str, request: str, newer_than: int) -> int | None:
    ours = backfills.c.monitor == monitor, backfills.c.request == request, backfills.c.updated_at > newer_than
    done: int | None = connection.scalar(sa.select(backfills.c.done_until).where(*ours))
    return done


def save_backfill_progress(
    connection: sa.Connection, monitor: str, request: str, done_until: int | None, now: int
) -> None:
    """None means that it is finished."""
    connection.execute(backfills.delete().where(backfills.c.monitor == monitor, backfills.c.request == request))
    if done_until is not None:
        connection.execute(
            backfills.insert().values(monitor=monitor, request=request, done_until=done_until, updated_at=now)
        )
