"""Incidents, and the outbox of their notifications.

A notification is pending until it is delivered or abandoned. One that its channel refused is abandoned and keeps its
destination, so it is not sent there again. One that is withdrawn loses its destination, and counts as never told.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from evalcore.alerts.incident import Incident
from evalcore.alerts.message import Message
from evalcore.store.database import from_json, to_json
from evalcore.store.monitors import fields_of
from evalcore.store.tables import incidents, monitors, notifications

IS_PENDING = sa.and_(notifications.c.delivered_at.is_(None), notifications.c.abandoned_at.is_(None))
IS_REFUSED = sa.and_(notifications.c.abandoned_at.is_not(None), notifications.c.destination.is_not(None))
_NOT_WITHDRAWN = sa.or_(notifications.c.abandoned_at.is_(None), IS_REFUSED)
_INCIDENT_COLUMNS = ("kind", "number", "severity", "summary", "since", "opened_at", "resolved_at", "ending")


@dataclass(frozen=True)
class Notification:
    """One message to one channel."""

    number: int
    incident_key: str
    channel: str
    destination: str | None
    """None in the rows of format 1."""
    created_at: int
    delivered_at: int | None
    abandoned_at: int | None
    attempts: int
    message: str
    """As JSON."""

    @property
    def is_pending(self) -> bool:
        return self.delivered_at is None and self.abandoned_at is None

    @property
    def content(self) -> Message:
        return from_json(Message, self.message)


def latest_incident(connection: sa.Connection, monitor: str, kind: str) -> Incident | None:
    """The monitor's open incident of that kind, or else the last one that ended."""
    select = sa.select(incidents.c.content).where(incidents.c.monitor == monitor, incidents.c.kind == kind)
    content = connection.scalar(select.order_by(incidents.c.number.desc()).limit(1))
    return from_json(Incident, content) if content else None


def incidents_to_tell(connection: sa.Connection, monitor: str) -> list[Incident]:
    """The open incidents, and those that ended but of whose end some channel has yet to hear. Oldest first."""
    has_heard_end = sa.case((sa.and_(notifications.c.reason == "resolved", ~IS_PENDING), 1), else_=0)
    unfinished = (
        sa.select(notifications.c.incident_key)
        .where(notifications.c.monitor == monitor, _NOT_WITHDRAWN)
        .group_by(notifications.c.incident_key, notifications.c.channel)
        .having(sa.func.max(has_heard_end) == 0)
    )
    wanted = sa.or_(incidents.c.resolved_at.is_(None), incidents.c.incident_key.in_(unfinished))
    select = sa.select(incidents.c.content).where(incidents.c.monitor == monitor, wanted)
    contents = connection.scalars(select.order_by(incidents.c.opened_at, incidents.c.number))
    return [from_json(Incident, content) for content in contents]


def monitors_with_open_incidents(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(incidents.c.monitor).where(incidents.c.resolved_at.is_(None))))


def monitors_with_pending_messages(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(notifications.c.monitor).where(IS_PENDING)))


def save_incident(connection: sa.Connection, monitor: str, incident: Incident) -> None:
    connection.execute(
        incidents.delete().where(incidents.c.monitor == monitor, incidents.c.incident_key == incident.key)
    )
    columns = {name: getattr(incident, name) for name in _INCIDENT_COLUMNS}
    connection.execute(
        incidents.insert().values(monitor=monitor, incident_key=incident.key, content=to_json(incident), **columns)
    )


def require_writable(connection: sa.Connection, monitor: str) -> None:
    """Make a write that changes nothing, so that a store that refuses writes raises."""
    connection.execute(monitors.update().where(monitors.c.monitor == monitor).values(revision=monitors.c.revision))


def _notifications(connection: sa.Connection, monitor: str, *conditions: sa.ColumnElement[bool]) -> list[Notification]:
    select = fields_of(Notification, notifications).where(notifications.c.monitor == monitor, *conditions)
    return [Notification(*row) for row in connection.execute(select.order_by(notifications.c.number))]


def notifications_of(connection: sa.Connection, monitor: str, key: str) -> list[Notification]:
    """An incident's notifications, delivered or not, without those that were withdrawn. Oldest first."""
    return _notifications(connection, monitor, notifications.c.incident_key == key, _NOT_WITHDRAWN)


def pending(connection: sa.Connection, monitor: str) -> list[Notification]:
    """The notifications that wait to be sent, oldest first."""
    return _notifications(connection, monitor, IS_PENDING)


def enqueue(
    connection: sa.Connection, monitor: str, channel: str, destination: str, message: Message, now: int
) -> None:
    """Record a message as pending."""
    last = connection.scalar(sa.select(sa.func.max(notifications.c.number)).where(notifications.c.monitor == monitor))
    row = {"incident_key": message.key, "reason": message.reason, "message": to_json(message), "created_at": now}
    connection.execute(
        notifications.insert().values(
            monitor=monitor, number=(last or 0) + 1, channel=channel, destination=destination, attempts=0, **row
        )
    )


def update_notifications(connection: sa.Connection, monitor: str, numbers: Collection[int], **values: Any) -> None:
    """Set columns of the notifications with these numbers."""
    if numbers:
        chosen = notifications.c.monitor == monitor, notifications.c.number.in_(numbers)
        connection.execute(notifications.update().where(*chosen).values(values))


def withdraw(connection: sa.Connection, monitor: str, numbers: Collection[int], now: int, why: str) -> None:
    """Abandon undelivered notifications, so that they count as never told."""
    update_notifications(connection, monitor, numbers, abandoned_at=now, destination=None, last_error=why)


def record_attempt(
    connection: sa.Connection, monitor: str, number: int, now: int, error: str | None, is_refused: bool
) -> None:
    """Record that a notification was delivered, or why it was not. One that was refused is abandoned."""
    times = {"delivered_at": None if error else now, "abandoned_at": now if is_refused else None}
    update_notifications(connection, monitor, [number], last_error=error, **times)
