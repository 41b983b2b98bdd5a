"""The command that says why a model is worse."""

from pydantic import TypeAdapter

from evalcore.core.errors import EvalcoreError
from evalcore.core.explanation import Explanation
from evalcore.job import steps
from evalcore_flows.cli.options import CONFIG, Config, Monitors, Now
from evalcore_flows.cli.terminal import complain, say
from evalcore_flows.connections import load_jobs


def explain(
    *monitors: Monitors,
    start: str | None = None,
    end: str | None = None,
    config: Config = CONFIG,
    now: Now = None,
    json: bool = False,
) -> int:
    """Say why the model is worse in a range, and what to do about it. Stores and sends nothing.

    Parameters
    ----------
    start
        The first date or time of the range, in the monitor's zone. Default: the range of the open incident.
    end
        The date or time before which it ends. Default: now.
    json
        Print JSON, for programs.
    """
    explanations, statuses = [], set()
    for job in load_jobs(config, monitors, now):
        try:
            explanations.append(steps.explain(job, start, end))
        except EvalcoreError as error:
            complain(f"{job.name}: {error}")
            explanations.append(Explanation(job.name, error=str(error)))
            statuses.add(error.exit_status)
            continue
        if not json:
            say(explanations[-1].heading, "bold")
            say("\n".join(f"  {line}" for line in explanations[-1].lines()))
    if json:
        print(TypeAdapter(list[Explanation]).dump_json(explanations, indent=2, ensure_ascii=True).decode())
    return max(statuses, default=0)
