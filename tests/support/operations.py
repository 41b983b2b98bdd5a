"""For tests of how runs behave over time: late labels, faults in the steps, and the stored state."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

from evalcore.job import steps
from evalcore.job.loading import load_jobs
from evalcore.job.order import Runner
from support.simulation import day
from support.workspace import assert_same_results

FORTNIGHT = {"start": day(0), "end": day(14)}
BATCH_STEPS = ("pull", "load_history", "check_data", "compute_metrics", "compare_with_baseline")
STEPS = ("prepare", "plan_run", *BATCH_STEPS, "alert", "write_back", "finish")


class Killed(BaseException):
    """Like the end of the process, it gets past every handler of errors."""


def days(count):
    return pd.to_timedelta(count, unit="D")


def on_day(rows, number):
    return rows.ts.dt.strftime("%Y-%m-%d") == day(number)


def late_labels(rows, positives=1, negatives=2):
    """Each label is decided so many days after its prediction."""
    return rows[["id", "label"]].assign(decided=rows.ts + days(np.where(rows.label == 1, positives, negatives)))


def add_with_labels(workspace, rows, labels, missing="unlabelled", **settings):
    source = {"file": workspace.save("labels", labels), "id": "id", "actual": "label", "missing": missing}
    source |= {"time": "decided"} if "decided" in labels else {}
    workspace.add(rows.drop(columns="label"), labels=source, **settings)


def job_of(workspace, now):
    """`now` is a day's number, or a time."""
    return load_jobs(workspace.write_config(), ["m"], day(now) if isinstance(now, int) else now)[0]


def run(workspace, now, runner=None):
    outcome = (runner or Runner()).run(job_of(workspace, now))
    assert outcome.exit_status == 0, outcome
    return outcome


def backfill(workspace, first, last, now, runner=None, resume=True, allow_loss=False):
    outcome = (runner or Runner()).backfill(job_of(workspace, now), day(first), day(last), resume, allow_loss)
    assert outcome.exit_status == 0, outcome
    return outcome


def runner_with(step, action, call=1):
    """A runner that calls `action` just after that step's nth call."""
    calls = []

    def wrapped(*arguments, **options):
        result = getattr(steps, step)(*arguments, **options)
        calls.append(step)
        if len(calls) == call:
            action()
        return result

    return Runner(SimpleNamespace(**vars(steps) | {step: wrapped}))


def raising(error):
    def action(*_):
        raise error

    return action


def column(workspace, name):
    return list(workspace.table("windows")[name])


def assert_same_state(ours, theirs, estimates=True):
    """The same results, and the same verdicts for incidents to be built on."""
    assert_same_results(ours, theirs, estimates=estimates)
    verdicts = ["window_start", "status", "judged_by", "verdict"]
    left, right = (each.read("ledger").sort_values("window_start", ignore_index=True) for each in (ours, theirs))
    pd.testing.assert_frame_equal(left[verdicts], right[verdicts])


def states(hook):
    return [message["state"] for message in hook.received]
