"""The incidents of a monitor that has been taken out of its configuration, and so has no run of its own to end them."""

from dataclasses import replace

import sqlalchemy as sa

from evalcore.alerts.message import Message
from evalcore.job.incidents.deliver import Failure, deliver
from evalcore.job.incidents.messages import message_of
from evalcore.job.incidents.outbox import enqueue_messages
from evalcore.job.job import Job
from evalcore.job.record.ownership import Owner
from evalcore.store import incidents
from evalcore.store.database import from_json
from evalcore.store.monitors import monitor_state

_REASON = "The monitor was taken out of the configuration"


def stand_in(job: Job, name: str) -> Job:
    """A job through which a monitor that the file no longer has can reach any of the file's channels."""
    monitor = job.monitor.model_copy(update={"owner": None, "runbook": None})
    return replace(job, name=name, monitor=monitor, channels=job.all_channels | job.channels, settings_error=None)


def removed_monitors(connection: sa.Connection, job: Job) -> list[str]:
    """The monitors that were last run from the job's file, are no longer in it, and still have something to tell."""
    if not job.listed:
        return []
    names = incidents.monitors_with_open_incidents(connection) | incidents.monitors_with_pending_messages(connection)
    owners = {name: monitor_state(connection, name).owner for name in sorted(names - set(job.listed))}
    path = str(job.config_path)
    return [name for name, owner in owners.items() if owner and from_json(Owner, owner).config_path == path]


def end_incidents_of(name: str, job: Job) -> tuple[list[Message], list[Failure], bool]:
    """End a removed monitor's incidents. Returns the messages, the failures, and whether any incident is left open.

    Two containers can hold different files at one path, and must not end each other's incidents. So a job ends only
    those of a monitor that was once listed together with its own.
    """
    removed, messages = stand_in(job, name), []
    with job.store.lock(f"{name}.alerts"):
        with job.store.writing() as connection:
            to_tell = incidents.incidents_to_tell(connection, name)
            ours = [incident for incident in to_tell if job.name in incident.listed_with]
            is_left_open = any(incident.is_open for incident in to_tell if incident not in ours)
            for incident in ours:
                if incident.is_open:
                    incident = replace(
                        incident, faults=[], resolved_at=job.now, ending="check_removed", closing_reason=_REASON
                    )
                    incidents.save_incident(connection, name, incident)
                    messages.append(message_of(incident, "resolved", removed))
                enqueue_messages(connection, removed, incident)
        return messages, deliver(removed, []) if ours else [], is_left_open
