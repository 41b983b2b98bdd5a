"""The fourth step: every figure of every group, and the summaries that the checks keep of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evalcore.checks.notes import notes_of
from evalcore.checks.summary import Baseline, Summary, aligned
from evalcore.config.monitor import Monitor
from evalcore.job.pulling import Pulled
from evalcore.metrics.arrays import Floats, Groups, take
from evalcore.metrics.evaluation import measure
from evalcore.metrics.figures import Figures, Key
from evalcore.metrics.state import Context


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
    parts = Groups(np.append(whole, len(value))).slices
    return {
        at: replace(
            summary,
            segments=pulled.segments[part],
            keys=keys,
            value=value[part],
            size=size[part],
            notes=summary.notes | more,
        )
        for (at, summary), part, more in zip(profiles.items(), parts, notes, strict=True)
    }
