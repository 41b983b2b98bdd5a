"""The command that keeps running."""

from contextlib import nullcontext

from evalcore_flows.cli.options import CONFIG, Config, Monitors
from evalcore_flows.cli.terminal import say
from evalcore_flows.connections import validate_without_orchestrator
from evalcore_flows.schedules import load_timings
from evalcore_flows.server import configured_api, local_server


def serve(*monitors: Monitors, config: Config = CONFIG, port: int = 4200) -> None:
    """Run the monitors on their schedules under Prefect, until stopped.

    Parameters
    ----------
    port
        The port of the local Prefect server, which is started if no Prefect API is configured.
    """
    validate_without_orchestrator(config)
    timings = load_timings(config, monitors)

    import prefect

    from evalcore_flows.deployments import monitor_deployments

    deployments = [each for name, timing in timings.items() for each in monitor_deployments(config, name, timing)]
    with nullcontext() if configured_api() else local_server(port) as address:
        for name, timing in timings.items():
            say(f"{name}: {timing.schedule} ({timing.timezone})", "bold")
        say(f"Runs and backfills are in Prefect's UI{f', at {address}' if address else ''}. Stop with Ctrl-C.")
        prefect.serve(*deployments, print_starting_message=False)
