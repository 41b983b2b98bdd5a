"""The configuration as Airflow 3 DAGs. Each has one task: the steps hand each other too much for XCom."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, CronTriggerTimetable, Param, Variable, task
from airflow.sdk.exceptions import AirflowFailException

from evalcore.core.errors import InputError
from evalcore.job.job import Job
from evalcore.job.order import Runner
from evalcore.job.outcome import Outcome
from evalcore_flows.connections import load_jobs
from evalcore_flows.run_summary import raise_failures, summary
from evalcore_flows.schedules import Timing, load_timings

Work = Callable[[Job, dict[str, Any]], Outcome]

_log = logging.getLogger("airflow.task")


class _Variables:
    def get(self, name: str) -> str | None:
        value: str | None = Variable.get(name, default=None)
        return value

    def set(self, name: str, value: str) -> None:
        Variable.set(name, value, description="evalcore's alert about its reporting database")


def build_dags(config: str | Path, monitors: Sequence[str] | None = None, **options: Any) -> list[DAG]:
    """For each monitor, a DAG on its schedule, and a backfill and a baseline to trigger by hand.

    Call it at the top of a file in the DAGs folder. `options` are passed to each DAG, as `tags` or `default_args`.
    """
    path = Path(config).absolute()
    timings = load_timings(path, monitors, lambda cron: CronTriggerTimetable(cron, timezone="UTC").validate())
    return [dag for name, timing in timings.items() for dag in _dags(path, name, timing, options)]


def _dags(config: Path, name: str, timing: Timing, options: dict[str, Any]) -> list[DAG]:
    def dag(action: str, work: Work, schedule: CronTriggerTimetable | None = None, **params: Param) -> DAG:
        now = Param(None, type=["null", "string"], description="Act as at this date or time. Default: the present.")
        defaults = {"retries": 2, "retry_delay": timedelta(minutes=1), "owner": timing.owner or "evalcore"}
        settings: dict[str, Any] = {"tags": ["evalcore"], "max_active_runs": 1} | options
        settings["default_args"] = defaults | options.get("default_args", {})
        # The stored windows say what is due, so one run catches up on any that were missed.
        with DAG(
            f"evalcore_{action}_{name}", schedule=schedule, catchup=False, params=params | {"now": now}, **settings
        ) as made:

            @task(task_id=action, multiple_outputs=False)
            def evaluate(params: dict[str, Any] | None = None) -> dict[str, str]:
                return _evaluate(config, name, work, params or {}, timing.schedule_error)

            evaluate()
        return made

    def run(job: Job, given: dict[str, Any]) -> Outcome:
        outcome = Runner().run(job)
        # A monitor that an error hides has lost its DAG, so the others report it.
        for other in load_jobs(config, None, given["now"]) if job.file_has_errors else ():
            if other.name not in other.listed:
                Runner().run(replace(other, variables=job.variables))
        Runner().explain_late([job])
        return outcome

    def backfill(job: Job, given: dict[str, Any]) -> Outcome:
        return Runner().backfill(job, given["start"], given["end"], not given["restart"], given["allow_loss"])

    allow_loss = Param(False, type="boolean", description="Go on even if the source has lost stored rows or labels.")
    return [
        dag("run", run, CronTriggerTimetable(timing.schedule, timezone=timing.timezone)),
        dag(
            "backfill",
            backfill,
            start=Param(type="string", description="The first date or time, in the monitor's zone."),
            end=Param(type="string", description="The date or time before which the range ends."),
            restart=Param(False, type="boolean", description="Begin again, even if this backfill was interrupted."),
            allow_loss=allow_loss,
        ),
        dag("baseline", lambda job, given: Runner().baseline(job, given["allow_loss"]), allow_loss=allow_loss),
    ]


def _evaluate(config: Path, name: str, work: Work, given: dict[str, Any], schedule_error: str | None) -> dict[str, str]:
    """The body of each DAG's task. It returns the summary of the run, which Airflow keeps in XCom."""
    try:
        [job] = load_jobs(config, [name], given["now"])
        outcome = work(replace(job, settings_error=job.settings_error or schedule_error, variables=_Variables()), given)
        for heading, text in summary(outcome).items():
            _log.info("%s: %s", heading, text)
        raise_failures([outcome])
    except InputError as error:
        raise AirflowFailException(str(error)) from None  # is not retried
    return summary(outcome)
