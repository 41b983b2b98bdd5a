"""The sixth step: bring the incidents up to date, record what each channel is owed, then deliver it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import sqlalchemy as sa

from evalcore.alerts.channels import Channel
from evalcore.alerts.incident import (
    RUN,
    SOURCES,
    Incident,
    Record,
    advance,
    reason_to_notify,
)
from evalcore.alerts.message import Message, Reason
from evalcore.errors import DeliveryError, redact
from evalcore.job.composing import describe, message
from evalcore.job.due import baseline_at
from evalcore.job.job import Job
from evalcore.reporting import incidents
from evalcore.reporting.ledger import latest_verdicts
from evalcore.reporting.monitors import all_baselines, monitor_state
from evalcore.reporting.store import from_json
from evalcore.verdict import OPINIONS, Finding, Opinion, Verdict

if TYPE_CHECKING:
    from evalcore.job.reviewing import Judged

_VERDICTS_READ = 8  # enough to resolve an incident, and to date one that a backfill found


@dataclass(frozen=True)
class Alerts:
    changes: list[Message] = field(default_factory=list)
    """The incidents that opened, grew more severe or resolved in this run."""
    ongoing: list[Message] = field(default_factory=list)
    """The other open ones."""
    undelivered: dict[str, str] = field(default_factory=dict)
    """Each channel that failed, and why."""


def raise_alerts(job: Job, unwritten: "Judged | None" = None, failure: str | None = None) -> Alerts:
    """`unwritten` is the run's last batch, which is written only after its alerts are out."""
    alerts, refreshes = Alerts(), []
    with job.store.lock(f"{job.name}.alerts"):
        with job.store.writing() as connection:
            records, verdicts = _records(connection, job, unwritten, failure)
            for kind, sources in SOURCES.items():
                last = incidents.latest_incident(connection, job.name, kind)
                ours = {source: records[source] for source in sources}
                incident = advance(last, ours, job.name, kind, job.now, job.monitor.calendar.length)
                if incident is None or (incident.resolved_at is not None and incident == last):
                    continue
                incident = describe(incident, ours, verdicts, job.monitor)
                if incident != last:
                    incidents.save_incident(connection, job.name, incident)
                change = _change(last, incident)
                (alerts.changes if change else alerts.ongoing).append(
                    message(incident, change or "refresh", job.name, job.monitor)
                )
                refreshes += _enqueue(connection, job, incident)
        _deliver(job, refreshes, alerts.undelivered)
    return alerts


def _change(last: Incident | None, incident: Incident) -> Reason | None:
    if last is None or last.key != incident.key:
        return "opened"
    return (
        "resolved" if incident.resolved_at is not None else "escalated" if incident.severity != last.severity else None
    )


def failure_record(job: Job, failure: str) -> Record:
    return [(job.now, Opinion("breach", [Finding(RUN, "critical", f"the run failed: {failure}", job.now)], 1))]


def _records(
    connection: sa.Connection, job: Job, unwritten: "Judged | None", failure: str | None
) -> tuple[dict[str, Record], dict[int, Verdict]]:
    """Each source's latest opinions, and the verdicts that they are part of."""
    if failure:  # a run that failed has not seen the latest windows, so it can resolve nothing
        return {RUN: failure_record(job, failure)} | dict.fromkeys(OPINIONS, ()), {}
    in_force = job.baselines_among(all_baselines(connection, job.name))
    baseline_id, until, newest = baseline_at(in_force, job.now), job.now, list[tuple[int, Verdict]]()
    if unwritten and unwritten.batch.work[0].baseline_id == baseline_id:
        until = unwritten.batch.work[0].start
        newest = list(zip(unwritten.batch.edges, unwritten.judgement.verdicts, strict=False))[::-1]
    records: dict[str, Record] = {RUN: ()}
    verdicts: dict[int, Verdict] = {}
    for name in OPINIONS:
        found = newest + latest_verdicts(connection, job.name, job.definition, baseline_id, name, until, _VERDICTS_READ)
        records[name] = [
            (start, getattr(each, name)) for start, each in found if getattr(each, name).status != "unknown"
        ]
        verdicts |= found
    return records, verdicts


def _enqueue(connection: sa.Connection, job: Job, incident: Incident) -> list[tuple[str, Message]]:
    """Returns the refreshes, which are sent with no record: the next run sends another."""
    told, every = incidents.last_told(connection, job.name, incident.key), job.monitor.remind_every
    silenced = (monitor_state(connection, job.name).silenced_until or 0) > job.now
    refreshes = []
    for name, channel in job.channels.items():
        reason = reason_to_notify(
            incident, channel, told.get(name), job.now, silenced, (every and int(every.total_seconds())) or None
        )
        if reason == "refresh":
            refreshes.append((name, message(incident, reason, job.name, job.monitor)))
        elif reason:
            incidents.enqueue(connection, job.name, name, message(incident, reason, job.name, job.monitor), job.now)
    return refreshes


def send(channel: Channel, text: Message) -> str | None:
    """The error, if the channel did not take the message."""
    try:
        channel.send(text)
    except DeliveryError as error:
        return redact(str(error))
    return None


def _deliver(job: Job, refreshes: list[tuple[str, Message]], failed: dict[str, str]) -> None:
    """In order, per channel. After one failure the rest of that channel's messages wait for the next run."""
    with job.store.reading() as connection:
        waiting = [
            (row.number, row.channel, from_json(Message, row.message))
            for row in incidents.pending(connection, job.name)
        ]
    for number, name, text in [*waiting, *[(None, *refresh) for refresh in refreshes]]:
        if name in job.channels and name not in failed:
            if error := send(job.channels[name], text):
                failed[name] = error
            if number is not None:
                with job.store.writing() as connection:
                    incidents.record_attempt(connection, job.name, number, int(time.time()), error)


def alert_without_store(job: Job, failure: str, channels: Mapping[str, Channel]) -> Alerts:
    """The reporting database is out of reach, so this can be neither recorded nor resolved. One key serves a day."""
    records = {RUN: failure_record(job, failure)}
    incident = advance(None, records, job.name, "data", job.now - job.now % 86400, 0)
    assert incident is not None
    text = message(describe(incident, records, {}, job.monitor), "opened", job.name, job.monitor)
    errors = {name: send(channel, text) for name, channel in channels.items()}
    return Alerts([text], [], {name: error for name, error in errors.items() if error})
