"""Why a monitor's model is worse, from Python."""

from pathlib import Path

from evalcore.config.loading import DEFAULT_CONFIG
from evalcore.core.calendar import Moment
from evalcore.core.errors import InputError, listing, safe_errors
from evalcore.core.explanation import Explanation
from evalcore.job import steps
from evalcore.job.loading import load_jobs


@safe_errors()
def explain(
    monitor: str | None = None,
    *,
    start: Moment | None = None,
    end: Moment | None = None,
    now: Moment | None = None,
    config: str | Path = DEFAULT_CONFIG,
) -> Explanation:
    """Say why a monitor's model is worse from `start` until before `end`, and what to do. Stores and sends nothing.

    The range defaults to that of the open incident. With `now`, later rows and labels do not exist.
    """
    jobs = load_jobs(config, [monitor] if monitor else None, now)
    if len(jobs) > 1:
        raise InputError(f"Name one of the monitors: {listing(job.name for job in jobs)}.")
    return steps.explain(jobs[0], start, end)
