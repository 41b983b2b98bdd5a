"""The command that needs no set-up."""

import os
import shlex
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from evalcore_flows.cli.options import CONFIG, config_option
from evalcore_flows.cli.outcomes import show_message
from evalcore_flows.cli.terminal import say
from evalcore_flows.connections import load_jobs
from evalcore_flows.server import prefect_session

_FOLDER = "evalcore-demo"
_TO_TRY = {
    "status": "the state of the monitor",
    "explain": "why the model is worse, and what to do",
    "check": "the configuration against the data, as after an edit",
    "run": "the same steps without Prefect; only what has changed is done again",
    "report": "the page again",
}


def demo(*, config: Path | None = None) -> None:
    """Build a simulated warehouse, run the Prefect flow on it, show the alerts and write the report.

    Parameters
    ----------
    config
        Where to write the configuration; the other files go beside it. Default: in a new folder, evalcore-demo.
    """
    from evalcore.config.schema import write_schema
    from evalcore.html_report import write_report
    from evalcore_flows.demo.story import REPORT, RESULTS, WAREHOUSE, Story

    config, story = config or _new_folder() / CONFIG, Story(datetime.now(UTC))
    folder = config.parent
    story.set_up(config)
    write_schema(folder)
    say("Simulated ten weeks of a fraud model. Starting a temporary Prefect server to monitor it...")
    os.environ["PREFECT_API_URL"] = ""  # simulated runs have no place on the user's own server
    with prefect_session():
        from evalcore_flows.flows import monitor_flow

        for moment, events in story.scenes:
            say(f"\n{moment[:10]}  {events}", "bold")
            [outcome] = monitor_flow(str(config), None, moment)
            say(f"  {outcome.work_done}")
            for message in outcome.alerts.changes:
                show_message(message, with_facts=message.state == "firing")
            if not outcome.alerts.changes:
                say("  No alert.", "green")
    write_report(load_jobs(config), folder / REPORT)
    say(f"\nOpen the report: {(folder / REPORT).absolute().as_uri()}", "bold")
    say(f"Beside it are {config.name} (start there), {WAREHOUSE} (the simulated data) and {RESULTS} (the results).")
    say(f"\nTry next, after `cd {shlex.quote(str(folder))}`:", "bold")
    option = config_option(Path(config.name))
    for command, purpose in _TO_TRY.items():
        say(f"  evalcore {command + option:<8} # {purpose}")
    say("For your own data, in another folder: evalcore init FILE")


def _new_folder() -> Path:
    """The first free folder name, because an earlier demo's folder may hold the user's edits."""
    folders = (Path(f"{_FOLDER}-{number}" if number > 1 else _FOLDER) for number in count(1))
    return next(folder for folder in folders if not os.path.lexists(folder))
