"""Each step of a monitor's run as a Prefect task, for evalcore's flows and for your own."""

from evalcore.core.telemetry import switch_off_telemetry
from evalcore.job import steps

switch_off_telemetry()  # Prefect reads its settings when it is imported

from evalcore_tasks.events import with_events  # noqa: E402
from evalcore_tasks.explanations import explain as explain  # noqa: E402
from evalcore_tasks.step_task import step_task  # noqa: E402

prepare = step_task(steps.prepare)
take_baseline = step_task(steps.take_baseline)
plan_run = step_task(steps.plan_run)
plan_backfill = step_task(steps.plan_backfill)
pull = step_task(steps.pull)
load_history = step_task(steps.load_history)
check_data = step_task(steps.check_data)
compute_metrics = step_task(steps.compute_metrics)
compare_with_baseline = step_task(steps.compare_with_baseline)
alert = step_task(with_events(steps.alert))
write_back = step_task(steps.write_back)
finish = step_task(steps.finish)
explain_incident = step_task(steps.explain_incident)
