"""The configuration, with what it asks of an orchestrator filled in."""

from collections.abc import Sequence
from pathlib import Path

from evalcore.calendar import Moment
from evalcore.config import loading
from evalcore.config.project import Project
from evalcore.job.job import Job, jobs_of

RESOLVERS: loading.Resolvers = {}


def load_project(config: str | Path) -> Project:
    return loading.load_project(config, RESOLVERS)


def load_jobs(config: str | Path, monitors: Sequence[str] | None = None, now: Moment | None = None) -> list[Job]:
    return jobs_of(load_project(config), monitors, now)
