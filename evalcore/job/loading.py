"""From a configuration file to a job for each monitor."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from pydantic import SecretStr

from evalcore.config.document import KeyPath
from evalcore.config.loading import DEFAULT_CONFIG, read_project
from evalcore.config.placeholders import Resolvers
from evalcore.core.calendar import Moment
from evalcore.core.errors import InputError, safe_errors
from evalcore.core.logs import get_logger
from evalcore.job.job import Job
from evalcore.store.database import Store

_log = get_logger("evalcore.config")


class _UnknownStore(Store):
    """Stands for a store whose URL cannot be loaded. Any use fails, as if the database were down."""

    def __init__(self, reason: str) -> None:
        super().__init__(SecretStr("sqlite:///(unknown)"))
        self._reason = reason

    def version(self, *arguments: object, **options: object) -> NoReturn:
        raise InputError(self._reason)

    lock = version


@safe_errors()
def load_jobs(
    config: str | Path = DEFAULT_CONFIG,
    monitors: Sequence[str] | None = None,
    now: Moment | None = None,
    resolvers: Resolvers | None = None,
) -> list[Job]:
    """A job for each named monitor, or for all. With `now`, later rows and labels do not exist.

    A monitor with wrong settings gets a job too, with `settings_error` set and those of its channels that still load.
    """
    loaded = read_project(config, resolvers)
    names, project = loaded.select(monitors), loaded.project
    assert project is not None

    def stops_nothing(path: KeyPath) -> bool:
        return path[0] != "monitors" and not any(loaded.affects(path, name) for name in names)

    for problem in loaded.messages(stops_nothing):
        _log.warning("%s", problem)
    if not project.reporting and (loaded.has_fault_in("reporting") or loaded.has_fault_in("warehouse")):
        store: Store = _UnknownStore("\n".join(loaded.messages(lambda path: path[0] in ("reporting", "warehouse"))))
    else:
        store = Store(project.reporting_url)
    listed, jobs = () if loaded.problems else tuple(loaded.monitors), []
    for name in names:
        monitor = loaded.monitors[name]
        moment = monitor.calendar.instant(now) if now else int(time.time())
        channels = {key: loaded.channels[key] for key in monitor.notify}
        job = Job(name, monitor, moment, project.warehouse, store, channels, loaded.path, loaded.error_of(name))
        jobs.append(replace(job, listed=listed, all_channels=loaded.channels))
    return jobs
