"""The page."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from evalcore.job.job import Job
from evalcore.status import read_statuses


def write_report(jobs: Sequence[Job], out: Path) -> None:
    verdicts = [f"<h1>{each.monitor}: {each.verdict}</h1><p>{escape(each.summary)}</p>" for each in read_statuses(jobs)]
    out.write_text('<!doctype html><meta charset="utf-8"><title>evalcore</title>' + "".join(verdicts), "utf-8")
