"""Why a model is worse, as a Prefect task."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from evalcore.core.calendar import Moment
from evalcore.core.explanation import Explanation
from evalcore.job import steps
from evalcore.job.job import Job
from evalcore_tasks.logs import log_to_prefect


@task(name="evalcore-explain", task_run_name="{job.name}: explain", cache_policy=NO_CACHE, persist_result=False)
@log_to_prefect
def explain(job: Job, start: Moment | None = None, end: Moment | None = None) -> Explanation:
    """Say why the model is worse in [start, end), and what to do. Stores and sends nothing.

    The range defaults to that of the open incident, and its end to now.
    """
    return steps.explain(job, start, end)
