"""What a run did for one monitor, for people and orchestrators."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from evalcore.job.alerting import Alerts
from evalcore.names import ALL
from evalcore.verdict import OPINIONS
from evalcore.wording import counted

if TYPE_CHECKING:
    from evalcore.job.reviewing import Judged


class Headline(NamedTuple):
    metric: str
    value: float
    low: float
    high: float
    baseline: float


@dataclass
class Outcome:
    monitor: str
    windows: Counter[str] = field(default_factory=Counter)
    """How many were evaluated, by status."""
    rows: int = 0
    first: str | None = None
    last: str | None = None
    breaches: int = 0
    """How many of those windows have a check in breach."""
    judged_again: int = 0
    headline: list[Headline] = field(default_factory=list)
    """Of the last window that has figures."""
    headline_window: str | None = None
    alerts: Alerts = field(default_factory=Alerts)
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    error_status: int = 0

    @property
    def exit_status(self) -> int:
        return self.error_status or int(bool(self.alerts.undelivered))

    @property
    def work_done(self) -> str:
        """In one line; empty if no window was touched."""
        parts = []
        if self.windows:
            dates = self.first if self.first == self.last else f"{self.first} to {self.last}"
            statuses = ", ".join(f"{count:,} {status}" for status, count in self.windows.most_common())
            evaluated = f"{counted(self.windows.total(), 'window')} ({dates}), {counted(self.rows, 'prediction')}"
            parts.append(f"{evaluated}: {statuses}; {self.breaches:,} in breach")
        if self.judged_again:
            parts.append(f"{counted(self.judged_again, 'stored window')} judged again")
        return "; ".join(parts)

    def count(self, judged: "Judged") -> None:
        batch, judgement, written = judged.batch, judged.judgement, judged.batch.rule.calendar.written
        scanned = [at for at, work in enumerate(batch.work) if work.scan]
        self.judged_again += len(batch.work) - len(scanned)
        if judged.measured is None:
            return
        self.windows.update(judgement.statuses[at] for at in scanned)
        self.rows += sum(int(judged.summaries[at].profile["n_predictions"] or 0) for at in scanned)
        self.first, self.last = (
            self.first or written(batch.work[scanned[0]].start),
            written(batch.work[scanned[-1]].start),
        )
        self.breaches += sum(any(getattr(judgement.verdicts[at], name).breaches for name in OPINIONS) for at in scanned)
        if not (labelled := [at for at in scanned if judged.summaries[at].profile["n_labelled"]]):
            return
        at, figures = labelled[-1], judged.measured.figures
        group = int(judged.measured.pulled.windows.searchsorted(at))
        parts = figures.value, figures.low, figures.high, judged.measured.baseline_values
        self.headline = [
            Headline(name, *[float(part[group, figures.columns[name, ALL]]) for part in parts])
            for name in batch.rule.monitor.model_kind.headline
            if (name, ALL) in figures.columns
        ]
        self.headline_window = f"{written(batch.work[at].start)} ({judgement.statuses[at]})"
        if (hint := judged.summaries[at].notes.get("reversed")) and not any(
            "ROC AUC of" in note for note in self.notes
        ):
            self.notes.append(f"In the window of {written(batch.work[at].start)}, {hint}.")


def exit_status(outcomes: Iterable[Outcome]) -> int:
    return max((outcome.exit_status for outcome in outcomes), default=0)
