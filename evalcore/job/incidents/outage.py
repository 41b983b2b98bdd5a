"""The alert for a reporting database that cannot be used. With no store to record it in, it is kept in a local file.

A worker whose disk is thrown away after each run loses that file, so an orchestrator keeps a copy in a variable.
Without either, the alert's key can be derived again, so a channel that merges by key still shows one alert, and is
sent its end by any worker that is new to the monitor.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from evalcore.alerts.http import MessageRefused
from evalcore.alerts.message import Message
from evalcore.core.calendar import utc
from evalcore.core.logs import get_logger
from evalcore.job.incidents.deliver import Failure, for_each_channel, send
from evalcore.job.incidents.outbox import present_name
from evalcore.job.job import Job
from evalcore.store.database import from_json, to_json

_NO_DISK = OSError, RuntimeError  # the latter if the user has no home folder
_LONGEST_FAILURE = 2_000  # a Prefect variable holds 5,000 characters
_log = get_logger(__name__)


@dataclass(frozen=True)
class Outage:
    """An alert about the store, and who has had it."""

    message: Message | None = None
    """None once every channel has heard of its end."""
    told: dict[str, str] = field(default_factory=dict)
    """The name and destination of each channel that has had it."""


@dataclass(frozen=True)
class _Record:
    """The content of the local file, with what tells whose it is."""

    store: str
    destinations: list[str]
    outage: Outage
    config_path: str | None = None

    def is_of(self, job: Job) -> bool:
        """Whether it has the job's configuration path, or else its store and one of its channels."""
        shares_a_channel = not _destinations(job).isdisjoint(self.destinations)
        return self.config_path == str(job.config_path) or (self.store == job.store.location and shares_a_channel)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _find(job: Job) -> tuple[Path, Outage | None]:
    """The monitor's file, and its outage if the file exists.

    The file is named by the configuration's path, because the store's URL may be what is mended. Some workers check
    the configuration out into a new folder for each run, so a file with the same store and a shared channel serves too.
    """
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "evalcore"
    own = folder / f"{job.name}.{_digest(str(job.config_path))}.json"
    for path in [own, *sorted(folder.glob(f"{job.name}.{'?' * 16}.json"))]:
        with suppress(FileNotFoundError, ValueError):
            record = from_json(_Record, path.read_text("utf-8"))
            if path == own or record.is_of(job):
                return path, record.outage
    return own, None


def _destinations(job: Job) -> set[str]:
    return {channel.destination for channel in job.channels.values()}


def _variable(job: Job) -> str:
    return f"evalcore_outage_{_digest(job.name)}"  # Prefect takes no capitals or dots


@contextmanager
def _variable_errors_logged(job: Job) -> Iterator[None]:
    """An orchestrator that fails too must not hold back the alert."""
    try:
        yield
    except Exception as error:  # each orchestrator raises types of its own
        _log.info("%s: cannot use the variable %s. %s", job.name, _variable(job), error)


def _read(job: Job) -> Outage | None:
    """None if neither the orchestrator nor this disk knows anything of the monitor."""
    with _variable_errors_logged(job):
        text = job.variables.get(_variable(job)) if job.variables else None
        if text and (record := from_json(_Record, text)).is_of(job):
            return record.outage
    try:
        return _find(job)[1]
    except _NO_DISK:
        return None


def _write(job: Job, outage: Outage) -> None:
    text = to_json(_Record(job.store.location, sorted(_destinations(job)), outage, str(job.config_path)))
    if job.variables:
        with _variable_errors_logged(job):
            job.variables.set(_variable(job), text)
    try:
        path, _ = _find(job)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    except _NO_DISK as error:
        _log.info("%s: cannot remember an outage of the store. Set XDG_STATE_HOME. %s", job.name, error)


def _alert(job: Job, failure: str) -> Message:
    return Message(
        key=f"evalcore-{job.name}-store-{_digest(job.store.location)}",
        state="firing",
        reason="opened",
        monitor=job.name,
        kind="data",
        severity="critical",
        summary=f"{job.name}: the run failed: {failure[:_LONGEST_FAILURE]}",
        facts=[("Since", f"{job.monitor.calendar.written(job.now)} ({job.monitor.timezone})")],
        opened_at=utc(job.now),
        owner=job.monitor.owner,
        runbook=job.monitor.runbook,
    )


def _told_channels(job: Job, outage: Outage) -> list[str]:
    return [now for name, place in outage.told.items() if (now := present_name(job.channels, name, place))]


def _send_to(job: Job, names: list[str], message: Message) -> tuple[list[Failure], list[str]]:
    """Send a message to these channels. Returns the failures, and the channels that are worth another try."""
    errors = for_each_channel(lambda name: send(name, job.channels[name], message), names)
    failures = [(name, error) for name, error in errors.items() if error]
    return failures, [name for name, error in failures if not isinstance(error, MessageRefused)]


def report_outage(job: Job, failure: str) -> tuple[Message, bool, list[Failure]]:
    """Send the alert to the channels that have not had it. Returns it, whether it is new, and the failures."""
    outage = _read(job) or Outage()
    message = outage.message or _alert(job, failure)
    told = _told_channels(job, outage)
    failures, untold = _send_to(job, [name for name in job.channels if name not in told], message)
    reached = {name: channel.destination for name, channel in job.channels.items() if name not in untold}
    _write(job, Outage(message, outage.told | reached))
    return message, outage.message is None, failures


def outage_to_end(job: Job, has_run_before: bool) -> Outage | None:
    """The outage whose end is to be told once the store has taken a write, if there is or may be one."""
    if outage := _read(job):
        return outage if outage.message else None
    merging = {name: channel.destination for name, channel in job.channels.items() if channel.merges_by_key}
    if merging and not has_run_before:
        _write(job, Outage())
    # Another worker may have sent the alert. These channels ignore the end of one that they never had.
    return Outage(None, merging) if merging and has_run_before else None


def end_outage(job: Job, outage: Outage) -> tuple[list[Message], list[Failure]]:
    """Tell the channels that the store is back. Returns the message, if there was an outage, and the failures."""
    ended = {"state": "resolved", "reason": "resolved", "resolved_at": utc(job.now), "ending": "recovered"}
    summary = f"{job.name}: the reporting database can be used again"
    message = (outage.message or _alert(job, "")).model_copy(update=ended | {"summary": summary})
    if outage.message is None:  # only a precaution, so it is not urgent and its failure is none of the run's
        _send_to(job, _told_channels(job, outage), message.model_copy(update={"reason": "refresh"}))
        _write(job, Outage())
        return [], []
    failures, untold = _send_to(job, _told_channels(job, outage), message)
    _write(job, Outage(outage.message if untold else None, {name: job.channels[name].destination for name in untold}))
    return [message], failures
