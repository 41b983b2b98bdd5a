"""Checks on the whole window that need no pooling."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from evalcore.checks.evidence import LEAST_SIZE
from evalcore.checks.rule import Rule, needs_labels
from evalcore.checks.summary import Baseline, Summary
from evalcore.metrics.figures import Key
from evalcore.names import ALL, CheckStatus
from evalcore.wording import figure, title

CONSTANT = "constant_output"
_LEAST_ROWS = 30
_SIGNIFICANT = 0.05


@dataclass(frozen=True)
class Result:
    name: str
    status: CheckStatus
    detail: str | None = None
    p: float | None = None
    needs_labels: bool = True


def limits(rule: Rule, value: Mapping[Key, float], size: Mapping[Key, float], labelled_rows: float) -> Iterator[Result]:
    for name, limit in rule.monitor.limits.items():
        enough = [key for key in rule.limited[name] if not size[key] < LEAST_SIZE and not np.isnan(value[key])]
        if not enough or (needs_labels(name) and labelled_rows < LEAST_SIZE):
            yield Result(f"{name}_limit", "unknown", "too few labels", needs_labels=needs_labels(name))
            continue
        passed = [
            f"{title(*key)} is {figure(value[key])}, {side} its limit of {bound:g}"
            for key in enough
            for side, bound, sign in (("below", limit.min, -1), ("above", limit.max, 1))
            if bound is not None and (value[key] - bound) * sign > 0
        ]
        yield Result(
            f"{name}_limit", "breach" if passed else "ok", "; ".join(passed[:3]) or None, None, needs_labels(name)
        )


def _one_score(summary: Summary) -> bool:
    profile = summary.profile
    enough = (profile["n_predictions"] or 0) - (profile["n_invalid_scores"] or 0) >= _LEAST_ROWS
    return enough and profile.get("score_min") is not None and profile.get("n_varying_scores") == 0


def varies(baseline: Baseline | None) -> bool:
    """Whether one score for a whole window would be new."""
    return baseline is None or not any(map(_one_score, [baseline.pooled, *baseline.windows]))


def constant_output(summary: Summary, scores_vary: bool, mix_moved: bool | None) -> Result:
    """`mix_moved` is the verdict on the class mix, or None where there is no baseline for one."""
    profile, only_class = summary.profile, summary.notes.get("only_class")
    rows = profile["n_predictions"] or 0
    if scores_vary and _one_score(summary):
        detail = f"the model gave every row the same value, {figure(profile['score_min'])}"
        return Result(CONSTANT, "breach", detail, needs_labels=False)
    # With no baseline, only the labels can show that another class was called for.
    if only_class and ((profile["n_errors"] or 0) >= LEAST_SIZE if mix_moved is None else mix_moved):
        return Result(
            CONSTANT, "breach", f"the model gave all {rows:,.0f} rows the class {only_class}", needs_labels=False
        )
    if rows < _LEAST_ROWS:
        return Result(CONSTANT, "unknown", "too few rows", needs_labels=False)
    return Result(CONSTANT, "ok", needs_labels=False)


def challenger_verdict(value: Mapping[Key, float]) -> Result | None:
    """Which model did better, by the most telling paired test. Never a breach: the champion is what is watched."""
    for metric, test, sign in (("roc_auc", "delong_p", 1), ("accuracy", "mcnemar_p", 1), ("mae", "paired_t_p", -1)):
        difference, p = (value.get((f"challenger_{name}", ALL), np.nan) for name in (f"{metric}_difference", test))
        if not np.isnan(difference + p):
            winner = "the challenger is better" if difference * sign > 0 else "the champion is better"
            evidence = f"the challenger's {title(metric)} differs by {difference:+.3g} ({title(test)} = {p:.2g})"
            return Result("challenger", "ok", f"{winner if p < _SIGNIFICANT else 'no clear difference'}: {evidence}", p)
    paired = any(name.startswith("challenger_") for name, _ in value)
    return Result("challenger", "unknown", "no labelled rows that both models predicted") if paired else None
