"""A window's figures for each feature, from its counts. Those that a reload has blanked give way to stored ones."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from evalcore.analyzers.score_drift import Histograms, score_js, score_psi
from evalcore.checks.features import FeatureCounts, FeatureReference
from evalcore.checks.summary import Baseline, WindowSummary
from evalcore.core.features import FEATURE_FIGURES, profile_name
from evalcore.core.privacy import may_be_named
from evalcore.job.aggregation.feature_loss import has_lost, lost_values

KEPT = "the source has lost its values in stored windows, which keep their figures for it."


def with_feature_figures(
    summaries: Mapping[int, WindowSummary],
    read: Mapping[int, Mapping[str, FeatureCounts]],
    stored: Mapping[int, WindowSummary],
    baseline: Baseline | None,
) -> dict[int, WindowSummary]:
    """Add the features to new summaries and their profiles. `stored` are the summaries that these are to replace."""
    features = {
        at: {name: _richer(counts, stored[at].features.get(name) if at in stored else None) for name, counts in each}
        for at in summaries
        if (each := read.get(at, {}).items())
    }
    profiles = {at: dict(summaries[at].profile) for at in features}
    for name in next(iter(features.values()), ()):
        reference = baseline.features.get(name) if baseline else None
        names = [profile_name(name, figure) for figure in FEATURE_FIGURES]
        for at, figures in zip(features, _figures([each[name] for each in features.values()], reference), strict=True):
            profiles[at].update(zip(names, figures, strict=True))
    return {**summaries, **{at: replace(summaries[at], profile=profiles[at], features=features[at]) for at in features}}


def _richer(fresh: FeatureCounts, stored: FeatureCounts | None) -> FeatureCounts:
    """The stored counts if their values have since been erased or overwritten."""
    if stored is None or not stored.present:
        return fresh
    if has_lost(stored, fresh):
        return replace(stored, is_kept=True, problem=fresh.problem)
    return replace(fresh, lost=lost_values(stored, fresh))


@np.errstate(all="ignore")
def _figures(windows: Sequence[FeatureCounts], reference: FeatureReference | None) -> list[list[float | None]]:
    """FEATURE_FIGURES for each window. The two distances take the missing values as one more bin."""
    table = np.full((len(FEATURE_FIGURES), len(windows)), np.nan)
    figures = dict(zip(FEATURE_FIGURES, table, strict=True))
    figures["missing"][:] = np.divide([each.missing for each in windows], [each.rows for each in windows])
    figures["mean"][:] = np.array([each.mean for each in windows], float)
    if reference and (at := [index for index, each in enumerate(windows) if each.layout == reference.layout]):
        now = np.array([[*windows[index].counts, windows[index].missing] for index in at], float)
        histograms = Histograms(now, np.broadcast_to([*reference.counts, float(reference.missing)], now.shape))
        outside = "unseen" if reference.kind == "categorical" else "out_of_range"
        figures[outside][at] = np.array([windows[index].outside for index in at]) / now.sum(1)
        figures["psi"][at], figures["js"][at] = (metric.measure(histograms).value for metric in (score_psi, score_js))
    rows: list[list[float | None]] = np.where(np.isfinite(table), table, np.array(None)).T.tolist()
    return rows


def reason_for(name: str, counts: FeatureCounts, baseline: Baseline | None) -> str | None:
    """Why some of a feature's figures are undefined, or what else a reader of them must know."""
    reference = baseline.features.get(name) if baseline else None
    if not counts.rows:
        return "no predictions"
    if counts.kind is None:
        return counts.problem
    reasons = [counts.problem and counts.problem.rstrip("."), counts.is_kept and "kept from an earlier read"]
    if counts.kind == "numeric" and counts.mean is None:
        is_few = not may_be_named(counts.present, counts.rows)
        reasons.append("too few values for a mean" if is_few else "no mean: too few values differ, or one is too large")
    if baseline is None:
        reasons.append("no baseline")
    elif reference is None:
        reasons.append(f"no reference in the baseline: {baseline.why_no_reference(name).rstrip('.')}")
    elif reference.layout != counts.layout:
        reasons.append("counted in the bins of another baseline")
    elif counts.is_lower_bound:
        reasons.append("unseen counts only common categories, since the baseline's rare ones are not known")
    return "; ".join(reason for reason in reasons if reason) or None


def feature_notes(summaries: Iterable[WindowSummary]) -> list[str]:
    """What a run says of the features that it could not read as they were."""
    said = {
        (name, text): None
        for summary in summaries
        for name, counts in summary.features.items()
        for text in (counts.problem, counts.is_kept and KEPT)
        if text
    }
    return [f"Feature {name}: {text}" for name, text in said]
