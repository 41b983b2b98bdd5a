"""The fourth step: every figure of every group, and the summaries that the checks keep of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evalcore.checks.summary import Baseline, Summary, aligned
from evalcore.config.monitor import Monitor
from evalcore.job.pulling import Pulled
from evalcore.metrics.arrays import Floats, Groups, take
from evalcore.metrics.evaluation import measure
from evalcore.metrics.figures import Figures, Key
from evalcore.metrics.state import Context, State
from evalcore.names import ALL
from evalcore.wording import figure, percent

_MOST_CONFUSIONS = 3
_REVERSED_BELOW, _LEAST_SIZE = 0.42, 8


@dataclass(frozen=True)
class Measured:
    pulled: Pulled
    figures: Figures
    baseline_values: Floats
    """Shaped like the figures."""


def _of_baseline(baseline: Baseline, pulled: Pulled, per_segment: Floats) -> Floats:
    """For each group, its segment's row of a baseline array; NaN for a segment that the baseline lacks."""
    rows = {segment: row for row, segment in enumerate(baseline.pooled.segments)}
    padded = np.concatenate([per_segment, np.full_like(per_segment[:1], np.nan)])
    return padded[[rows.get(segment, -1) for segment in pulled.segments]]


def measure_groups(monitor: Monitor, pulled: Pulled, context: Context, baseline: Baseline | None) -> Measured:
    histograms = (
        _of_baseline(baseline, pulled, baseline.histograms) if baseline and baseline.histograms is not None else None
    )
    figures = measure(
        monitor.model_kind.recipe,
        pulled.state,
        context,
        empty=pulled.counts[:, 0] == 0,
        binned=pulled.approximate,
        baseline_histograms=histograms,
    )
    if baseline is None:
        return Measured(pulled, figures, np.full(figures.value.shape, np.nan))
    return Measured(
        pulled, figures, _of_baseline(baseline, pulled, aligned(baseline.pooled, baseline.pooled.value, figures.keys))
    )


def with_figures(
    profiles: Mapping[int, Summary],
    measured: Measured,
    keys: Sequence[Key],
    classes: Sequence[str],
    baseline: Baseline | None,
) -> dict[int, Summary]:
    pulled, figures = measured.pulled, measured.figures
    keys = [key for key in keys if key in figures.columns]
    value, size = (part[:, [figures.columns[key] for key in keys]] for part in (figures.value, figures.size))
    whole = np.flatnonzero(pulled.whole)
    notes = notes_of(take(pulled.state, whole), take(figures, whole), classes, baseline)
    return {
        at: replace(
            summary,
            segments=pulled.segments[part],
            keys=keys,
            value=value[part],
            size=size[part],
            notes=summary.notes | more,
        )
        for (at, summary), part, more in zip(
            profiles.items(), Groups(np.append(whole, len(value))).slices, notes, strict=True
        )
    }


def notes_of(state: State, figures: Figures, classes: Sequence[str], baseline: Baseline | None) -> list[dict[str, str]]:
    notes: list[dict[str, str]] = [{} for _ in figures.value]
    if state.confusion is None:
        return notes
    said = state.confusion.said
    for at in np.flatnonzero((said > 0).sum(1) == 1).tolist():
        notes[at]["only_class"] = classes[said[at].argmax()]
    if (column := figures.columns.get(("roc_auc", ALL))) is not None:
        for at in np.flatnonzero(
            (figures.high[:, column] < _REVERSED_BELOW) & (figures.size[:, column] >= _LEAST_SIZE)
        ).tolist():
            notes[at]["reversed"] = (
                f"a ROC AUC of {figure(figures.value[at, column])} suggests that the score belongs to the other class, "
                f"{classes[0]}, or is reversed: check `score` and `positive`"
            )
    if baseline and baseline.confusion is not None and len(classes) > 2:
        for at, matrix in enumerate(state.confusion.rows):
            if confused := _confused_more(matrix, baseline.confusion, classes):
                notes[at]["confused"] = confused
    return notes


@np.errstate(all="ignore")
def _confused_more(now: Floats, before: Floats, classes: Sequence[str]) -> str:
    """The cells that hold clearly more rows than the baseline's rates would put there."""
    totals, usual = now.sum(1, keepdims=True), before / before.sum(1, keepdims=True)
    excess = (now - usual * totals) * (1 - np.eye(len(now)))
    excess = np.where(excess > 3 * np.sqrt(usual * totals + 1), excess, 0)
    worst = [divmod(int(cell), len(now)) for cell in np.argsort(-excess, axis=None, kind="stable")[:_MOST_CONFUSIONS]]
    return "; ".join(
        f"{classes[actual]} predicted as {classes[said]} "
        f"({percent(usual[actual, said])} to {percent(now[actual, said] / totals[actual, 0])})"
        for actual, said in worst
        if excess[actual, said]
    )
